"""How MLflow's pages begin: with the verdict, its reason, what was not checked, and a link to the report.

MLflow folds a run's description after about five lines, shows one line of an experiment's, and lists the
first words of a version's as plain text. So each begins with the verdict, and has no heading.
"""

from collections.abc import Mapping, Sequence

from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import Episode
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.page import replay_view
from qagent_mlflow.report.page.failures import explain
from qagent_mlflow.report.release.records import Candidate, Release, not_checked_line
from qagent_mlflow.report.text import markdown_text

NO_VERDICT = "No verdict yet. `qagent gate` judges a version against a baseline."
_REPORT = "Open the report"


def link(title: str, address: str) -> str:
    """An address that is no page of the UI, as in a Databricks workspace, is given as text."""
    if address.startswith("#"):
        return f"[{markdown_text(title)}]({address})"
    return markdown_text(f"{title}: {address}")


def links(addresses: Mapping[str, str]) -> str:
    return " · ".join(link(title, address) for title, address in addresses.items())


def run_lead(release: Release, report: str) -> str:
    first = f"**{markdown_text(release.headline)}** {link(_REPORT, report)} · {_reason(release)}"
    return f"{first}\n{markdown_text(release.not_checked_line)}".removesuffix("\n")


def experiment_lead(release: Release, run_name: str, run_page: str, report: str) -> str:
    """The links come before the headline, whose end the page may cut off."""
    first = f"Latest verdict: {release.verdict}, from {link(run_name, run_page)} · {link(_REPORT, report)}"
    paragraphs = [
        f"{first} · {markdown_text(release.headline)}",
        _reason(release),
        markdown_text(release.not_checked_line),
    ]
    return "\n\n".join(filter(None, paragraphs))


def candidate_lead(release: Release, candidate: Candidate, run_name: str, run_page: str, report: str) -> str:
    """For the candidate's version, and for its own run."""
    pair = {candidate.name, candidate.baseline}
    warnings = [str(notice) for notice in release.notices if not notice.runs or pair & set(notice.runs)]
    if control := release.control:
        warnings.append(f"The control, {control.name}: {control.verdict}. {control.reason}")
    paragraphs = [
        f"{_verdict(candidate)} {link(_REPORT, report)}",
        markdown_text(not_checked_line(candidate.not_checked)),
        *map(markdown_text, warnings),
        f"The verdict is from {link(run_name, run_page)}. {markdown_text(release.policy)}",
    ]
    return "\n\n".join(filter(None, paragraphs))


def baseline_lead(name: str, run_name: str, run_page: str, report: str) -> str:
    source = link(run_name, run_page)
    return f"Baseline: {markdown_text(name)} is the baseline of {source}. {link(_REPORT, report)}"


def model_lead(judged: Sequence[tuple[Candidate, str, str]], report: str) -> str:
    """`judged` has each candidate with its version's number and page."""
    lines = [f"Latest verdicts: {link(_REPORT, report)}"]
    for candidate, number, page in judged:
        unchecked = markdown_text(not_checked_line(candidate.not_checked))
        lines.append(f"{link(f'Version {number}', page)} · {_verdict(candidate)} {unchecked}".rstrip())
    return "\n\n".join(lines)


def outcome_of(run_name: str, episode: Episode) -> tuple[str, str | None]:
    """Return a shareable episode's result in plain text, and the cause of whatever went wrong."""
    if KINDS[episode.kind].is_solved_or_failed:
        text = f"{run_name} {'succeeded' if episode.success else 'failed'}."
    else:
        text = f"{run_name}: {replay_view.outcome(episode)}."
    if reasons := explain(episode):
        return f"{text} {reasons[0].cause}: {reasons[0].text}", reasons[0].cause
    if failed_calls := episode.errors.total():
        text += f" It made {counted(failed_calls, 'failed call')}."
    return text, None


def _verdict(candidate: Candidate) -> str:
    return markdown_text(
        f"{candidate.verdict}: {candidate.name} against {candidate.baseline}. {candidate.reason}"
    )


def _reason(release: Release) -> str:
    """Return the reason of the candidate that the release's line on what was not checked is about."""
    if not (nearest := release.nearest):
        return ""
    if len(release.candidates) == 1:
        # The headline has named it.
        return markdown_text(nearest.reason)
    return markdown_text(f"{nearest.name}: {nearest.verdict}. {nearest.reason}")
