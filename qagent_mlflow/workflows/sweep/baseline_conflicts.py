"""Refuses a stored baseline against which a sweep's candidates could never pass, before any work."""

from collections.abc import Sequence
from typing import cast

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import Model
from qagent_mlflow.agent.setup import chosen_tasks, set_up
from qagent_mlflow.analysis.confounds import confounds
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.play_rules import outdated_rules
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.workflows.sweep.stored_baseline import StoredBaseline

_HASHES = {
    "tasks_hash": "the tasks of {} are not the same",
    "prompt_hash": "the prompt or the tools of {} are not the same",
}


def check_baseline(baseline: StoredBaseline, arms: Sequence[Arm], policy: Policy) -> None:
    _check_usable(baseline, policy)
    settings = arms[0].settings
    jobs = [
        EpisodeJob(entry.name, suite, task, 0)
        for entry in find_suites(settings.tasks)
        for suite in [build_suite(entry.target, settings)]
        for task in chosen_tasks(suite, settings, settings.limit_for(entry.name))
    ]
    for arm in arms:
        if conflicts := _conflicts(baseline, _planned(baseline.manifest, arm, jobs), policy):
            raise InputError(
                f"{arm.label} would not be comparable with the baseline {baseline.source}: "
                f"{'; '.join(conflicts)}. Leave out the options that differ, since the sweep takes them from "
                "the baseline, or leave out --baseline to play a new one."
            )


def _check_usable(baseline: StoredBaseline, policy: Policy) -> None:
    run, manifest = baseline.run, baseline.manifest
    if not manifest.finished or len(run.episodes) < manifest.planned:
        finish = f" To finish it:\n{run.origin.resume}" if run.origin else ""
        raise InputError(
            f"The baseline {baseline.source} has {len(run.episodes)} of its {manifest.planned} episodes, "
            f"and did not finish.{finish}"
        )
    for name, suite in run.summary.items():
        if suite.unscored > (most := policy.settings.max_unscored) * suite.episodes:
            resume = f" To play them again:\n{run.origin.resume}" if run.origin else ""
            raise InputError(
                f"No candidate could pass against the baseline {baseline.source}: {suite.unscored} of its "
                f"{suite.episodes} episodes of {name} are unscored, and the policy's max_unscored is "
                f"{most:.1%}.{resume}"
            )
    if changes := outdated_rules(manifest) or run.server_changes:
        again = f" To run it again:\n{run.origin.again}" if run.origin else " Run it again."
        cause = "this release of qagent plays episodes by other rules: " if outdated_rules(manifest) else ""
        raise InputError(
            f"No candidate could pass against the baseline {baseline.source}: "
            f"{cause}{'; '.join(changes).rstrip('.')}.{again}"
        )


def _planned(stored: Manifest, arm: Arm, jobs: Sequence[EpisodeJob]) -> Manifest:
    """Return the manifest that the arm would have on the baseline's engine, without starting a model."""
    settings, chosen = arm.settings, dict[str, object]()
    if settings.tool_format != "auto":
        chosen["tool_format"] = settings.tool_format
    if settings.context_length and not arm.is_endpoint:
        chosen["context_length"] = settings.context_length
    # The agents that it also builds are never used, so they need no model.
    return set_up(cast(Model, None), stored.weights, stored.engine.model_copy(update=chosen), jobs, settings)[
        0
    ]


def _conflicts(baseline: StoredBaseline, planned: Manifest, policy: Policy) -> list[str]:
    stored = baseline.manifest
    if planned.suites.keys() != stored.suites.keys():
        return [
            (
                f"the baseline's suites are {', '.join(stored.suites)}, and --tasks has "
                f"{', '.join(planned.suites)}"
            )
        ]
    differences = stored.differences(planned)
    aspects = {each.aspect for each in confounds(baseline.run, Run("", (), planned)) if each.aspect}
    if aspects <= policy.allowed and not differences.keys() & {"seed", "trials"}:
        return []
    # A hash also changes with the options, which say more.
    values = [
        f"{key} is {was} in the baseline and {now} in this sweep"
        for key, (was, now) in differences.items()
        if not key.endswith(tuple(_HASHES))
    ]
    hashed = (key.removeprefix("suites.").rpartition(".") for key in differences)
    return values or [_HASHES[part].format(suite) for suite, _, part in hashed]
