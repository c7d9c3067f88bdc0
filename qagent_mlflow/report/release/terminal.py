"""Prints the release in about 15 lines. A sweep, `compare`, `gate` and `search` all end with them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.report.grid import say
from qagent_mlflow.report.release.records import Notice, Release
from qagent_mlflow.report.stack import WEIGHTS
from qagent_mlflow.report.text import printable

_MOST_WARNINGS = 4
_HEADINGS = ("Candidate", "Verdict", "Size", "Tokens/s", "Latency (median, p95)", "Memory")
_COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}

# A line's text and its style.
Line = tuple[str, str]


def print_release(
    release: Release, places: Sequence[str] = (), *, has_report: bool = False, details: Sequence[str] = ()
) -> None:
    for text, style in [("", ""), *release_lines(release, places, has_report=has_report, details=details)]:
        say(text, style)


def release_lines(
    release: Release, places: Sequence[str] = (), *, has_report: bool = False, details: Sequence[str] = ()
) -> list[Line]:
    """`details` follow the reasons, and `places` say where the results are.

    Lesser warnings are left to the report, if there is one, and so are all but the first thing to do next.
    """
    lines = [*_table(release), *((text, "") for text in (*_reasons(release), *details, *_stacks(release)))]
    lines += [(release.not_checked_line, "")] if release.not_checked else []
    lines += [(text, "yellow") for text in _warnings(release, has_report=has_report)]
    lines += [(release.policy, "dim")] if release.policy else []
    lines += [*((text, "") for text in places), (release.headline, "bold")]
    return lines + [(str(step), "") for step in release.steps if step.purpose == release.steps[0].purpose]


def _table(release: Release) -> list[Line]:
    rows: list[Sequence[str]] = [_HEADINGS]
    for baseline in release.baselines:
        rows.append([baseline, "baseline", *_cells(release.baseline_figures(baseline))])
        for candidate in release.against(baseline):
            texts = {figure.key: figure.text for figure in candidate.gains} | {"size": candidate.size_text}
            rows.append([candidate.name, candidate.verdict, *_cells(texts)])
    columns = [[*map(printable, column)] for column in zip(*rows, strict=True) if any(column[1:])]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    styles = ["bold", *(_COLOURS.get(row[1], "") for row in rows[1:])]
    return list(zip(("  ".join(row).rstrip() for row in zip(*padded, strict=True)), styles, strict=False))


def _cells(texts: dict[str, str]) -> list[str]:
    latency = ", ".join(texts[key] for key in ("latency_median", "latency_p95") if key in texts)
    return [texts.get("size", ""), texts.get("throughput", ""), latency, texts.get("memory", "")]


def _reasons(release: Release) -> Iterator[str]:
    for candidate in release.candidates:
        if candidate.verdict != GateVerdict.PASS or release.ship in (candidate.name, None):
            yield f"{candidate.name}: {candidate.reason}"
    if control := release.control:
        yield f"The control, {control.name}: {control.verdict}. {control.reason}"


def _stacks(release: Release) -> Iterator[str]:
    """Give each difference once. A candidate's label already says how its weights differ."""
    names = defaultdict(list)
    for candidate in release.candidates:
        for difference in candidate.stack:
            if difference.part != WEIGHTS:
                names[str(difference)].append(candidate.name)
    parts = defaultdict(list)
    for difference_text, labels in names.items():
        parts[", ".join(labels)].append(difference_text)
    said = [f"The stack of {who} differs in {', '.join(texts)}." for who, texts in parts.items()]
    if any(
        len(candidate.stack) > 1 and candidate.verdict == GateVerdict.FAIL for candidate in release.candidates
    ):
        said.append("To find which difference caused a FAIL, vary one at a time.")
    if parts:
        yield " ".join(said)


def _warnings(release: Release, *, has_report: bool) -> Iterator[str]:
    """Give one line to each subject. Warnings about a PASS are always printed."""
    by_runs = defaultdict(list)
    for notice in release.notices:
        by_runs[notice.runs].append(notice)
    rejected = {candidate.name for candidate in release.candidates if candidate.verdict != GateVerdict.PASS}
    lesser = [runs for runs in by_runs if runs and set(runs) <= rejected]
    room = _MOST_WARNINGS - (len(by_runs) - len(lesser))
    left_to_report = lesser[max(room - 1, 0) :] if has_report and len(lesser) > max(room, 1) else []
    for runs, notices in by_runs.items():
        if runs not in left_to_report:
            who = "every run" if notices[0].is_about_every_run else ", ".join(runs)
            yield f"Warning about {who}: {_joined(notices)}" if who else f"Warning: {_joined(notices)}"
    if left_to_report:
        names = dict.fromkeys(name for runs in left_to_report for name in runs)
        yield f"The report has more warnings about {', '.join(names)}."


def _joined(notices: list[Notice]) -> str:
    """Join notices into a paragraph. Of several in a row about one suite, only the first names it."""
    sentences, previous_suite = [], ""
    for notice in notices:
        continues = notice.suite == previous_suite and notice.text[:1].isupper()
        sentence = notice.text if continues else notice.sentence
        sentences.append(sentence if sentence[-1:] in ".?" else f"{sentence}.")
        previous_suite = notice.suite
    return " ".join(sentences)
