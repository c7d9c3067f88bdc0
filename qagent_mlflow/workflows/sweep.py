"""`qagent sweep`: a parent run, one MLflow project run per precision, and their comparison."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.repair import CONTROL
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config import load_config
from qagent_mlflow.errors import InputError, QagentError
from qagent_mlflow.journal import EPISODES_FILE, MORE_TRIALS, is_complete, open_journal
from qagent_mlflow.options import Config
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, active_run, store_errors
from qagent_mlflow.workflows import resuming
from qagent_mlflow.workflows.arms import Arm, arms_of, settled, sweep_precisions
from qagent_mlflow.workflows.baseline_check import BaselineCheck, BrokenBaseline
from qagent_mlflow.workflows.checkup import check_machine, check_model, check_registrable
from qagent_mlflow.workflows.children import Children, Lane, shown_parameters
from qagent_mlflow.workflows.conclude import Played, Sweep, conclude
from qagent_mlflow.workflows.lanes import open_lanes
from qagent_mlflow.workflows.output import model_name, output_folder
from qagent_mlflow.workflows.preflight import check_all
from qagent_mlflow.workflows.repair import run_repair
from qagent_mlflow.workflows.request import is_done
from qagent_mlflow.workflows.sweep_sources import CONFIG_FILE
from qagent_mlflow.workflows.versions import register_run

# A change in these is refused at once. Each run's manifest checks the rest, once its model is up.
_FIXED = (
    "model",
    "seed",
    "max_errors",
    "max_turns",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "tool_format",
    "thinking",
)
# The parent logs the traces, once it knows which tasks differ.
_PARENTS_OWN: Mapping[str, object] = {
    "traces": 0,
    "repair": (),
    "stop_early": False,
    "register": None,
    "resume": None,
}

logger = logging.getLogger(__name__)


def sweep(config: Config) -> Sweep:
    """Evaluate each of the config's precisions. One that fails is in `failed`, and stops no other."""
    config = settled(resuming.resumed(config, "sweep")[0])
    policy = load_policy(config.policy)
    arms = arms_of(config, sweep_precisions(config))
    check_registrable(arms)
    folder = output_folder(config, "sweep", _is_over)
    _check_same_settings(config, folder)
    if config.resume:
        resuming.restore_sweep(folder, config.resume)
    resuming.check_rules_unchanged(config, folder, [folder / arm.precision.label for arm in arms], ["sweep"])
    own = config.model_copy(update=_PARENTS_OWN)
    check_all(
        config, [arm for arm in arms if not is_done(replace(arm, config=own), folder / arm.precision.label)]
    )
    if config.checks and not (config.resume or resuming.read_link(folder).run_id):
        check_machine(arms)
        for arm in (arm for arm in arms if arm.backend == "server"):
            check_model(arm, arm.server_model())
    with open_journal(folder):
        with active_run(
            f"{model_name(config)} sweep", config.experiment, resuming.linked_run(folder)
        ) as parent:
            _begin(config, folder, parent)
            with open_lanes(arms) as lanes:
                played = _play(config, arms, folder, parent, lanes)
            result = conclude(config, policy, played, folder, parent)
        resuming.write_link(folder, parent.info.run_id, logged=not result.failed)
    return result


def _begin(config: Config, folder: Path, parent: TrackedRun) -> None:
    resuming.write_link(folder, parent.info.run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, config)
    with store_errors(InputError, "Check that you may write artifacts and models to it."):
        results.set_tags({COMMAND_TAG: "sweep"})
        results.log_files([folder / CONFIG_FILE])
        results.log_params(shown_parameters(config) | {"precisions": ",".join(config.precisions)})
        if config.register:
            registry.ensure_model(config.register)
    logger.info("If this machine is lost, continue with: qagent sweep --resume %s", parent.info.run_id)


def _play(
    config: Config, arms: Sequence[Arm], folder: Path, parent: TrackedRun, lanes: Sequence[Lane]
) -> Played:
    baseline, *candidates = arms
    played = Played()

    def register(run: Run, run_id: str) -> None:
        if config.register and run.manifest and run.manifest.finished and not run.name.endswith(CONTROL):
            try:
                is_baseline = run.name == baseline.precision.label
                played.versions[run.name] = register_run(
                    config.register, run, run_id, is_baseline=is_baseline
                ).uri
            except QagentError as error:
                played.unregistered[run.name] = str(error)

    children = Children(parent, folder, lanes, register)

    def run(chosen: Sequence[Arm], suffix: str, changes: Mapping[str, object]) -> dict[str, Run]:
        own = config.model_copy(update={**_PARENTS_OWN, **changes})
        named = {arm.precision.label + suffix: replace(arm, config=own) for arm in chosen}
        check = BaselineCheck(folder / baseline.precision.label)
        try:
            finished = children.run(
                named, check if config.checks and baseline.precision.label in named else None
            )
        except BrokenBaseline as error:
            raise InputError(
                f"{error}\nThe episodes are in {check.set_aside()}. To run anyway, pass --checks off."
            ) from None
        return {name.removesuffix(suffix): each for name, each in finished.items()}

    if config.stop_early:
        runs = run([baseline], "", {})
        watching = {"stop_early": True, "baseline": str(folder / baseline.precision.label)}
        runs |= run(candidates, "", watching if runs else {})
    else:
        runs = run(arms, "", {})
    # Only with every precision in, since a missing one could change the channel.
    if config.repair and len(runs) == len(arms):
        wanted = {label.lower() for label in config.repair_precisions}
        repaired = [arm for arm in arms if arm.precision.label in wanted] or arms
        played.repair = run_repair(config, runs, lambda suffix, changes: run(repaired, suffix, changes))
    played.children, played.runs = children.outcomes, runs
    return played


def _is_over(folder: Path) -> bool:
    runs = (path.parent for path in folder.glob(f"*/{EPISODES_FILE}"))
    return resuming.read_link(folder).logged and all(map(is_complete, runs))


def _check_same_settings(config: Config, folder: Path) -> None:
    if (folder / EPISODES_FILE).exists():
        raise InputError(f"{folder} holds a single run, and no sweep. Choose another --output.")
    if config.resume:
        earlier = resuming.resumed(Config(resume=config.resume), "sweep")[0]
    elif (folder / CONFIG_FILE).exists() and any(
        path.stat().st_size for path in folder.glob(f"*/{EPISODES_FILE}")
    ):
        earlier = load_config(folder / CONFIG_FILE)
    else:
        return
    values = {name: (getattr(earlier, name), getattr(config, name)) for name in _FIXED}
    if earlier.temperature is config.temperature is None and earlier.trials == 1 < config.trials:
        raise InputError(
            f"This sweep began with one greedy trial, and more trials are sampled. {MORE_TRIALS}"
        )
    if changes := [f"{name} was {was} and is now {now}" for name, (was, now) in values.items() if was != now]:
        where = f"Run {config.resume} is" if config.resume else f"{folder} holds"
        raise InputError(
            f"{where} a sweep with other settings: "
            f"{'; '.join(changes)}. Use the same settings to resume it, or start another."
        )
