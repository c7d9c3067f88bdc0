"""`qagent compare`: from SOURCEs to a comparison with its verdicts, and from a comparison to its files."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from qagent_mlflow.analysis.compare.comparison import DEFAULT_MARGIN, Comparison, compare_groups
from qagent_mlflow.analysis.gate.choice import Choice, choose_among
from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import Policy, default_policy_with, load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.writing import write_output
from qagent_mlflow.report import data, findings, gate
from qagent_mlflow.report.release import Release, formats, release_of_choices, release_of_trail
from qagent_mlflow.role import Role
from qagent_mlflow.workflows.common.gate_inputs import History, load_stored_gate
from qagent_mlflow.workflows.common.sources import Source, load_run
from qagent_mlflow.workflows.common.stored_search import StoredSearch, load_search
from qagent_mlflow.workflows.common.sweep_sources import load_sweep

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class _Group:
    """One baseline with its candidates, and how they are gated."""

    runs: list[Run]
    policy: Policy
    # What the sweep stored of each run, in the order of `runs`.
    histories: list[History]
    is_sweeps_policy: bool = False
    warning: str | None = None

    def decide(self, candidate: Run, tried: int) -> Decision:
        history = self.histories[[run.name for run in self.runs].index(candidate.name)]
        tried = max(tried, history.candidates)
        found = decide(self.runs[0], candidate, self.policy, candidates=tried, extensions=history.extensions)
        return replace(found, in_sweep=self.is_sweeps_policy, earlier_candidates=history.earlier_candidates)


@dataclass
class GatedComparison(Comparison):
    """A comparison with the gate's verdict on each candidate. The verdicts are worked out on first use."""

    groups: list[_Group] = field(default_factory=list, repr=False)
    search: StoredSearch | None = field(default=None, repr=False)

    @cached_property
    def trail(self) -> Trail | None:
        return self.search.trail(self.groups[0].decide) if self.search else None

    @cached_property
    def choices(self) -> list[Choice]:
        """One for each baseline that has a candidate or a control. A repair arm's runs are not gated."""
        if self.trail:
            decisions = {each.label: each.decision for each in self.trail.tries if each.decision}
            return [Choice(decisions, self.trail.winner.label if self.trail.winner else None)]
        compared, found = {each.candidate for each in self.contrasts}, []
        for group in self.groups:
            gated = [run for run in group.runs[1:] if run.name in compared or run.role is Role.CONTROL]
            tried = max(sum(run.role is not Role.CONTROL for run in gated), 1)
            found += [choose_among([group.decide(run, tried) for run in gated])] if gated else []
        return found

    @cached_property
    def release(self) -> Release | None:
        """What may ship. None if there is no candidate, as when only a repair arm was compared."""
        notes = list(dict.fromkeys(filter(None, (group.warning for group in self.groups))))
        if self.trail:
            return release_of_trail(self.trail, notes=notes)
        return release_of_choices(self.choices, notes=notes) if self.choices else None

    def document(self) -> dict[str, object]:
        return document(self, self.release) | gate.choice_document(self.choices)


def compare(
    *sources: Source,
    margin: float = DEFAULT_MARGIN,
    error_rules: str | Path | None = None,
    policy: str | Path | None = None,
) -> GatedComparison:
    """Compare a baseline with its candidates, or compare within a search or each of several sweeps.

    `margin` is the change in success, as a fraction, within which two runs count as equivalent. The verdicts
    are by `policy`, or else by a sweep's own policy, or else by the default policy with this margin.
    """
    if not 0 < margin < 1:
        raise InputError(f"The margin cannot be {margin:g}. Give a fraction between 0 and 1, such as 0.05.")
    if not sources:
        raise InputError("No run was named. Give a baseline and its candidates, or a sweep.")
    given = load_policy(policy) if policy else None
    first, *others = sources
    search = None if others or isinstance(first, Run) else load_search(first)
    if search:
        groups = [_stored_group(first, search.runs, given)]
    elif sweep := _load_sweep(first):
        groups = [_stored_group(first, sweep, given)]
        for source in others:
            if not (sweep := _load_sweep(source)):
                raise InputError(
                    f"{first} is a whole sweep, and the others are not. Name sweeps only, or runs only."
                )
            groups.append(_stored_group(source, sweep, given))
    else:
        runs = load_runs(sources, error_rules)
        default = load_policy() if margin == DEFAULT_MARGIN else default_policy_with(margin)
        groups = [_Group(runs, given or default, [History()] * len(runs))]
    named = [group.runs for group in groups]
    found = compare_groups(_with_models(named) if len(groups) > 1 else named, margin=margin)
    # The comparison has the same runs in the same order, under names that are unique.
    unique = iter(found.runs.values())
    groups = [replace(group, runs=list(islice(unique, len(group.runs)))) for group in groups]
    result = GatedComparison(**vars(found), groups=groups, search=search)

    def tasks_needed(_: Run, candidate: Run) -> dict[str, int | None]:
        decisions = (choice.decisions.get(candidate.name) or choice.control for choice in result.choices)
        own = (each for each in decisions if each and each.candidate.name == candidate.name)
        return next((each.tasks_needed for each in own), {})

    result.tasks_needed = tasks_needed
    return result


def _load_sweep(source: Source) -> list[Run] | None:
    if isinstance(source, Run):
        return None
    if load_search(source):
        raise InputError(f"{source} is a whole search. Name it alone, or name single runs.")
    return load_sweep(source)


def _stored_group(source: Source, runs: list[Run], given: Policy | None) -> _Group:
    assert not isinstance(source, Run)
    stored = load_stored_gate(source)
    histories = [stored.histories.get(run.name, History()) for run in runs]
    if given:
        return _Group(runs, given, histories, stored.is_exact and given.hash == stored.policy.hash)
    return _Group(runs, stored.policy, histories, stored.is_exact, stored.warning)


def load_runs(sources: Sequence[Source], error_rules: str | Path | None) -> list[Run]:
    """Load the sources.

    Runs with the same name, such as two of one precision, are named after their paths.
    """
    runs = [each if isinstance(each, Run) else load_run(each, error_rules=error_rules) for each in sources]
    for depth in (1, 2, 3):
        uses = Counter(run.name for run in runs)
        runs = [
            replace(run, name="/".join(Path(source).parts[-depth:]) or run.name)
            if uses[run.name] > 1 and not isinstance(source, Run)
            else run
            for run, source in zip(runs, sources, strict=True)
        ]
    return runs


def document(comparison: Comparison, release: Release | None) -> dict[str, object]:
    return {"release": formats.document(release) if release else None} | data.document(comparison)


def save(
    comparison: Comparison,
    release: Release | None = None,
    *,
    html: Path | None = None,
    markdown: Path | None = None,
    csv: Path | None = None,
    charts: Path | None = None,
    trail: Trail | None = None,
) -> None:
    if html:
        save_report(comparison, release, html, to_share=False, trail=trail)
    if markdown:
        write_output(markdown, "\n".join(filter(None, [_lead(release), findings.markdown(comparison)])))
    if csv:
        write_output(csv, data.as_csv(comparison))
    if charts:
        from qagent_mlflow.report.charts import save_comparison_charts

        try:
            save_comparison_charts(comparison, user_path(charts))
        except OSError as error:
            raise InputError(f"Cannot write charts to {charts}: {error.strerror}.") from None


def save_report(
    comparison: Comparison | None,
    release: Release | None,
    path: Path,
    *,
    to_share: bool,
    trail: Trail | None = None,
) -> None:
    """Write the HTML report, the only format with transcripts. `to_share` leaves out the private text."""
    from qagent_mlflow.report.html import html_parts

    write_output(path, html_parts(comparison, release=release, trail=trail, to_share=to_share))


def log_comparison(
    comparison: Comparison | None, release: Release | None, folder: Path, trail: Trail | None = None
) -> None:
    """Write every format into `folder`, and log them with the headline metrics to the active run.

    Runs that share no scored task have no comparison, and get only the report.
    """
    from qagent_mlflow.tracking import results

    save_report(comparison, release, folder / REPORT_FILE, to_share=False, trail=trail)
    if _has_private_text(comparison, release):
        with tempfile.TemporaryDirectory() as scratch:
            save_report(comparison, release, Path(scratch, REPORT_FILE), to_share=True, trail=trail)
            results.log_files([Path(scratch, REPORT_FILE)])
    else:
        results.log_files([folder / REPORT_FILE])
    if not comparison:
        return
    markdown, csv, as_json = (folder / name for name in ("comparison.md", "comparison.csv", "findings.json"))
    save(comparison, release, markdown=markdown, csv=csv, charts=folder / "charts")
    write_output(as_json, json.dumps(document(comparison, release), indent=2) + "\n")
    results.log_files([markdown, csv, as_json])
    results.log_files(sorted(folder.glob("charts/*.png")), "charts")
    results.log_headlines(comparison)


def _has_private_text(comparison: Comparison | None, release: Release | None) -> bool:
    decisions = [each.decision for each in release.candidates if each.decision] if release else []
    runs = [run for each in decisions for run in (each.baseline, each.candidate)]
    runs += comparison.runs.values() if comparison else ()
    return any(each.private for run in runs for each in run.facts)


def log_if_tracked(comparison: GatedComparison) -> list[str]:
    """Under `mlflow run`, log the comparison to the run that it made, and return how to view that."""
    if "MLFLOW_RUN_ID" not in os.environ:
        return []
    from qagent_mlflow.tracking import links, results
    from qagent_mlflow.tracking.store import active_run, store_errors

    with (
        active_run("comparison", None) as run,
        store_errors(RunError, "Run the same command again."),
        tempfile.TemporaryDirectory() as folder,
    ):
        log_comparison(comparison, comparison.release, Path(folder), comparison.trail)
        results.describe(
            _lead(comparison.release),
            findings.markdown_findings(comparison),
            findings.markdown_notes(comparison.notes),
        )
        return links.how_to_view(run, {"Report": links.artifact_page(run, REPORT_FILE)})


def _lead(release: Release | None) -> str:
    return formats.markdown(release) if release else ""


def _with_models(sweeps: list[list[Run]]) -> list[list[Run]]:
    models = [Path(runs[0].manifest.weights.model).name if runs[0].manifest else "" for runs in sweeps]
    if len(set(models) - {""}) < len(models):
        models = [f"sweep {number}" for number in range(1, len(sweeps) + 1)]
    return [
        [replace(run, name=f"{model} {run.name}") for run in runs]
        for model, runs in zip(models, sweeps, strict=True)
    ]
