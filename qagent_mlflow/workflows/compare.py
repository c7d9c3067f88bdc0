"""`qagent compare`: from SOURCEs to a comparison with its verdicts."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow.analysis.compare.comparison import DEFAULT_MARGIN, Comparison, compare_groups
from qagent_mlflow.analysis.compare.contrast import NoSharedTask
from qagent_mlflow.analysis.gate.choice import Choice, choose
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.policy import Policy, with_success_margin
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.errors import InputError
from qagent_mlflow.report import comparison_tables, gate
from qagent_mlflow.report.comparison import WordedComparison, no_shared_task_text, worded
from qagent_mlflow.report.release.build import release_of_choices, release_of_trail
from qagent_mlflow.report.release.records import Release
from qagent_mlflow.role import Role
from qagent_mlflow.store.policies import judge_stored, policy_for
from qagent_mlflow.store.searches import load_search
from qagent_mlflow.store.sources import Source, load_runs
from qagent_mlflow.store.sweeps import load_sweep
from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run
from qagent_mlflow.workflows.conclusion import Conclusion

if TYPE_CHECKING:
    from qagent_mlflow.tracking.links import RunView


@dataclass
class GatedComparison(WordedComparison):
    """A comparison with the gate's verdict on each candidate."""

    # One for each baseline that has a candidate or a control. A repair arm's runs are not gated.
    choices: Sequence[Choice] = ()
    trail: Trail | None = None

    @cached_property
    def release(self) -> Release | None:
        """What may ship. None if there is no candidate, as when only a repair arm was compared."""
        if self.trail:
            return release_of_trail(self.trail)
        return release_of_choices(self.choices) if self.choices else None

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion(self.release, self, self.trail)

    def document(self) -> dict[str, object]:
        return self.conclusion.document() | gate.choice_document(self.choices)


def compare(
    *sources: Source,
    margin: float | None = None,
    error_rules: str | Path | None = None,
    policy: str | Path | None = None,
) -> GatedComparison:
    """Compare a baseline with its candidates, or compare within a search or each of several sweeps.

    `margin` is the change in success, as a fraction, within which two runs count as equivalent, and is
    0.075 by default. The verdicts are by `policy`, or else by the policy that the runs stored. For single
    runs, a `margin` that is given replaces the stored policy's.
    """
    if margin is not None and not 0 < margin < 1:
        raise InputError(f"The margin cannot be {margin:g}. Give a fraction between 0 and 1, such as 0.05.")
    if not sources:
        raise InputError("No run was named. Give a baseline and its candidates, or a sweep.")
    search = load_search(sources[0]) if len(sources) == 1 and not isinstance(sources[0], Run) else None
    sweeps = [search.runs] if search else _load_sweeps(sources)
    groups = sweeps or [load_runs(sources, error_rules)]
    policies = [policy_for(policy, runs[0], runs[1:]) for runs in groups]
    if margin and not (sweeps or policy):
        policies = [with_success_margin(policies[0], margin)]
    named = _with_models(groups) if len(groups) > 1 else groups
    try:
        comparison = compare_groups(named, margin=margin or DEFAULT_MARGIN)
    except NoSharedTask as error:
        raise InputError(no_shared_task_text(error)) from None
    trail = search.trail(policies[0]) if search else None
    if trail:
        decisions = {decision.candidate.name: decision for decision in trail.decisions}
        choices = [Choice(decisions, trail.winner.label if trail.winner else None)]
    else:
        # The comparison has the same runs in the same order, under names that are unique.
        renamed = iter(comparison.runs.values())
        judged = [
            _judge(list(islice(renamed, len(runs))), own, comparison)
            for runs, own in zip(groups, policies, strict=True)
        ]
        choices = [choose(decisions) for decisions in judged if decisions]
    in_words = worded(comparison, (decision for choice in choices for decision in choice.gated))
    return GatedComparison(**vars(in_words), choices=choices, trail=trail)


def log_if_tracked(comparison: GatedComparison) -> "RunView | None":
    """Under `mlflow run`, log the comparison to the run that it made, and return how to view that."""
    if not is_under_mlflow_run():
        return None
    from qagent_mlflow.tracking import links
    from qagent_mlflow.tracking.store import active_run

    with active_run("comparison", None) as run, tempfile.TemporaryDirectory() as folder:
        comparison.conclusion.log(
            Path(folder),
            comparison.conclusion.lead,
            comparison_tables.markdown_findings(comparison),
            comparison_tables.markdown_notes(comparison.notes),
        )
        return links.view_of(run)


def _judge(runs: Sequence[Run], policy: Policy, comparison: Comparison) -> list[Decision]:
    gated = [run for run in runs[1:] if run.name in comparison.baselines or run.role is Role.CONTROL]
    tried = max(sum(run.role is not Role.CONTROL for run in gated), 1)
    return [judge_stored(runs[0], run, policy, tried=tried) for run in gated]


def _load_sweeps(sources: Sequence[Source]) -> list[list[Run]]:
    """Return each sweep's runs, or nothing if the sources are single runs."""
    sweeps = []
    for source in sources:
        if not isinstance(source, Run) and load_search(source):
            raise InputError(f"{source} is a whole search. Name it alone, or name single runs.")
        if runs := None if isinstance(source, Run) else load_sweep(source):
            sweeps.append(runs)
        elif sweeps:
            raise InputError(
                f"{sources[0]} is a whole sweep, and the others are not. Name sweeps only, or runs only."
            )
        else:
            break
    return sweeps


def _with_models(sweeps: list[list[Run]]) -> list[list[Run]]:
    models = [Path(runs[0].manifest.weights.model).name if runs[0].manifest else "" for runs in sweeps]
    if len(set(models) - {""}) < len(models):
        models = [f"sweep {number}" for number in range(1, len(sweeps) + 1)]
    return [
        [replace(run, name=f"{model} {run.name}") for run in runs]
        for model, runs in zip(models, sweeps, strict=True)
    ]
