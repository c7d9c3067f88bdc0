"""What to try once a sweep or a search has its verdicts. report/commands.py writes each as a command."""

from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.results import Check, GateVerdict
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.io.output_folder import CONFIG_FILE
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.precision.gguf.names import is_gguf
from qagent_mlflow.report.commands import Purpose, Suggestion


def to_ship(plan: Plan, folder: Path, versions: Mapping[str, str], chosen: str) -> Suggestion:
    """Return the gate that promotes the candidate if it is registered, and otherwise the gate for CI."""
    baseline, options = plan.baseline_name, {"policy": plan.config.policy}
    if chosen not in versions:
        return Suggestion(Purpose.GATE_IN_CI, "gate", [folder / baseline, folder / chosen], options, chosen)
    reference = versions.get(baseline) or plan.config.baseline or folder / baseline
    return Suggestion(
        Purpose.PROMOTE, "gate", [reference, versions[chosen]], options | {"promote": "champion"}, chosen
    )


def after_fail(plan: Plan, choice: Choice, folder: Path) -> list[Suggestion]:
    """Return what to try after a candidate has failed, the most promising first."""
    failed = {
        label: decision
        for label, decision in choice.decisions.items()
        if decision.verdict is GateVerdict.FAIL
    }
    if not failed:
        return []
    config, baseline = plan.config, folder / next(iter(failed.values())).baseline.name
    again = {"config": folder / CONFIG_FILE, "output": folder}
    found = []
    local = [arm for arm in plan.candidates if arm.label in failed and not arm.is_endpoint]
    if local and local[0].settings.model:
        reuse = {"baseline": baseline, "policy": config.policy, "register": config.register}
        reuse |= _own_options(local[0], plan)
        found.append(Suggestion(Purpose.SEARCH, "search", options=reuse))
        widest = "q8_0" if local[0].backend.loads_gguf else "gptq8"
        if not choice.smallest and widest not in {arm.precision.name for arm in plan.arms}:
            found.append(Suggestion(Purpose.TRY_EIGHT_BITS, "sweep", options=reuse | {"precisions": widest}))
    measures = [
        cause.rule.measure
        for decision in failed.values()
        for cause in decision.causes
        if isinstance(cause, Check)
    ]
    has_new_errors = any(name.startswith(("errors/", "incidence/")) for name in measures)
    if has_new_errors and not (config.repair or config.held_out):
        found.append(Suggestion(Purpose.TRY_REPAIR, "sweep", options=again | {"repair": "auto"}))
    if not (config.control or config.baseline):
        found.append(Suggestion(Purpose.MEASURE_NOISE, "sweep", options=again | {"control": True}))
    runs = [baseline, folder / next(iter(failed))]
    return found or [Suggestion(Purpose.SEE_CHECKS, "gate", runs, {"policy": config.policy})]


def _own_options(failed: Arm, plan: Plan) -> dict[str, str]:
    """Return the options for the failed arm's model and engine, where --baseline would not supply them."""
    own, shared, options = failed.settings, plan.config, {}
    # A stored baseline may be of other weights and on another engine than this sweep's options say.
    is_stored = bool(shared.baseline)
    if is_stored or own.model != shared.model:
        options["model"] = str(own.model)
    if own.backend != shared.backend or (failed.backend.loads_gguf and not is_gguf(own.model)):
        options["backend"] = failed.backend.name
    if own.llamacpp.converter and (is_stored or own.llamacpp.converter != shared.llamacpp.converter):
        options["converter"] = str(own.llamacpp.converter)
    return options
