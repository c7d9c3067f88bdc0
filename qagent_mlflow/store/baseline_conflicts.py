"""Refuses a stored baseline against which a sweep's candidates could never pass, before any work."""

from collections.abc import Mapping

from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.manifest_diff import changes_between, outdated_rules
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.orders import with_orders
from qagent_mlflow.report.commands import again_command, resume_command
from qagent_mlflow.report.notes import rule_changes_text, server_changes_text
from qagent_mlflow.store.baseline import StoredBaseline

_HASHES = {
    "tasks_hash": "the tasks of {} are not the same",
    "prompt_hash": "the prompt or the tools of {} are not the same",
}


def check_comparable(baseline: StoredBaseline, plan: Plan) -> None:
    stored, is_auto = baseline.manifest, plan.config.limit == "auto"
    if is_auto and not plan.arms[0].settings.orders:
        plan = with_orders(plan, [stored])
    for arm in plan.arms:
        planned = plan.suites.manifest(arm, stored.weights, stored.engine)
        options, contents = _conflicts(stored, planned, plan.gate_policy, is_auto=is_auto)
        if is_auto and not options:
            contents += _changed_tasks(baseline, plan.suites.task_hashes(arm.settings))
        refusal = f"{arm.label} would not be comparable with the baseline {baseline.source}"
        if options:
            raise InputError(
                f"{refusal}: {'; '.join(options)}. Leave out the options that differ, since the sweep takes "
                "them from the baseline, or leave out --baseline to play a new one."
            )
        if contents:
            raise InputError(
                f"{refusal}: {'; '.join(contents)}. Restore the files that they come from, or leave out "
                "--baseline to play a new one."
            )


def check_baseline_is_usable(baseline: StoredBaseline, policy: Policy) -> None:
    run, manifest = baseline.run, baseline.manifest
    if not manifest.finished or len(run.episodes) < manifest.planned:
        finish = f" To finish it:\n{resume_command(run.origin)}" if run.origin else ""
        raise InputError(
            f"The baseline {baseline.source} has {len(run.episodes)} of its {manifest.planned} episodes, "
            f"and did not finish.{finish}"
        )
    for name, suite in run.summary.items():
        if suite.unscored > (most := policy.settings.max_unscored) * suite.episodes:
            resume = f" To play them again:\n{resume_command(run.origin)}" if run.origin else ""
            raise InputError(
                f"No candidate could pass against the baseline {baseline.source}: {suite.unscored} of its "
                f"{suite.episodes} episodes of {name} are unscored, and the policy's max_unscored is "
                f"{most:.1%}.{resume}"
            )
    if rules := outdated_rules(manifest):
        cause = f"this release of qagent plays episodes by other rules: {rule_changes_text(rules)}."
    elif run.server_changes.changed_the_test:
        cause = server_changes_text(run.server_changes)
    else:
        return
    again = f" To run it again:\n{again_command(run.origin)}" if run.origin else " Run it again."
    raise InputError(f"No candidate could pass against the baseline {baseline.source}: {cause}{again}")


def _changed_tasks(baseline: StoredBaseline, planned: Mapping[tuple[str, str], str]) -> list[str]:
    changed = {
        episode.suite for episode in baseline.run.facts if planned.get(episode.key[:2]) != episode.task_hash
    }
    return [_HASHES["tasks_hash"].format(suite) for suite in sorted(changed)]


def _conflicts(
    stored: Manifest, planned: Manifest, policy: Policy, *, is_auto: bool
) -> tuple[list[str], list[str]]:
    """Describe the options that differ, and the suites whose content does."""
    if planned.suites.keys() != stored.suites.keys():
        has, asked = ", ".join(stored.suites), ", ".join(planned.suites)
        return [f"the baseline's suites are {has}, and --tasks has {asked}"], []
    if stored.orders and not is_auto:
        return ["the baseline was played with --limit auto"], []
    changes = [
        change
        for change in changes_between(stored, planned)
        if not (is_auto and change.key.endswith((".tasks", ".tasks_hash")))
    ]
    is_other_sample = any(change.key in ("seed", "trials") for change in changes)
    if not is_other_sample and all(change.aspect in (None, *policy.allowed) for change in changes):
        return [], []
    options, contents = [], []
    for change in changes:
        suite, _, part = change.key.removeprefix("suites.").partition(".")
        if part in _HASHES:
            contents.append(_HASHES[part].format(suite))
        elif part.startswith(("modules.", "environment.domain_file_hash")):
            contents.append(f"the code of {suite} is not the same")
        else:
            options.append(
                f"{change.key} is {change.first} in the baseline and {change.second} in this sweep"
            )
    return options, list(dict.fromkeys(contents))
