"""The commands to try after a candidate of a sweep has failed the gate."""

import shlex
from pathlib import Path

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.io.output_folder import CONFIG_FILE
from qagent_mlflow.precision.gguf.names import is_gguf
from qagent_mlflow.workflows.common.arms import Plan


def commands_after_fail(plan: Plan, choice: Choice, folder: Path) -> dict[str, str]:
    """Return shell commands by their purpose, the most promising first."""
    failed = {label: each for label, each in choice.decisions.items() if each.verdict is GateVerdict.FAIL}
    if not failed:
        return {}
    config, baseline = plan.config, next(iter(failed.values())).baseline
    policy = ["--policy", str(config.policy)] if config.policy else []
    reuse = ["--baseline", str(folder / baseline.name), *policy]
    reuse += ["--register", config.register] if config.register else []
    again = ["sweep", "--config", str(folder / CONFIG_FILE), "--output", str(folder)]
    found: dict[str, list[str]] = {}
    local = [arm for arm in plan.candidates if arm.label in failed and not arm.is_endpoint]
    if local and local[0].settings.model:
        reuse += _own_flags(local[0], plan)
        found["find the smallest checkpoint that passes"] = ["search", *reuse]
        widest = "q8_0" if local[0].backend.loads_gguf else "gptq8"
        if not choice.smallest and widest not in {arm.precision.name for arm in plan.arms}:
            found["try 8 bits alone"] = ["sweep", *reuse, "--precisions", widest]
    measures = [check.measure or "" for each in failed.values() for check in each.open_checks]
    if any(name.startswith(("errors/", "incidence/")) for name in measures) and not (
        config.repair or config.held_out
    ):
        found["see whether a prompt repairs the new errors"] = [*again, "--repair", "auto"]
    if not (config.control or config.baseline):
        found["see whether the set-up's own noise could cause such a FAIL"] = [*again, "--control"]
    if not found:
        runs = [str(folder / name) for name in (baseline.name, next(iter(failed)))]
        found["see every check behind the FAIL"] = ["gate", *runs, *policy]
    return {purpose: shlex.join(["qagent", *words]) for purpose, words in found.items()}


def _own_flags(failed: Arm, plan: Plan) -> list[str]:
    """Return the flags for the failed arm's model and engine, where --baseline would not supply them."""
    ours, shared = failed.settings, plan.config
    # A stored baseline may be of other weights and on another engine than this sweep's options say.
    is_stored = bool(shared.baseline)
    flags = ["--model", str(ours.model)] * (is_stored or ours.model != shared.model)
    if ours.backend != shared.backend or (failed.backend.loads_gguf and not is_gguf(ours.model)):
        flags += ["--backend", failed.backend.name]
    if (converter := ours.llamacpp.converter) and (is_stored or converter != shared.llamacpp.converter):
        flags += ["--converter", str(converter)]
    return flags
