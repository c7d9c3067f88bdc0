"""JUnit XML, in which each test is a task."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from qagent_mlflow.analysis.scenarios import SCENARIO
from qagent_mlflow.episode import TASK_KIND
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.outcomes.episodes import (
    DEFAULT_SUITE,
    Outcome,
    excerpt,
    file_identity,
    to_episodes,
    usual_trials,
    within_limit,
)
from qagent_mlflow.importers.outcomes.rewards import first_line, is_outage
from qagent_mlflow.importers.outcomes.xml_tree import parse_xml
from qagent_mlflow.io.text import counted

_SUITES = ("testsuites", "testsuite")
# The flaky ones are Surefire's, for a test that passed only when it was run again.
_FAILURES = ("failure", "flakyFailure")
_ERRORS = ("error", "flakyError")
# CTest, GoogleTest and some others give the result as the attribute `status`.
_FAILED = ("fail", "failed", "failure")
_NOT_RUN = ("notrun", "disabled", "skipped", "error")
# pytest-repeat ends an id with the repeat's number and their count.
_REPEAT = re.compile(r"[\[-]\d+-(?P<count>\d{1,6})\]$")
# What Mocha, unittest and JUnit 4 write in place of the tests whose shared set-up failed.
_GROUP_SET_UP = re.compile(r'"before (all|each)" hook|^(setUpClass|setUpModule|initializationError)\b')
_DURATION = re.compile(r"\d{1,9}(\.\d+)?")
# A kind's name is cut to this length later, and the end of a path tells more than its start.
_KIND_LENGTH = 50

logger = logging.getLogger(__name__)


def read(text: str, path: Path) -> Imported:
    root = parse_xml(text, path)
    if root.tag not in _SUITES:
        raise InputError(
            f"{path} is XML, but not a JUnit report: it begins with <{excerpt(root.tag)}>. Have the test "
            "runner write JUnit XML, as `pytest --junitxml FILE` does."
        )
    within_limit(root.iter("testcase"), path)
    outcomes = list(_suite_outcomes(root, (), path, by_pytest=False))
    has_times = any(suite.get("timestamp") for suite in root.iter("testsuite"))
    has_times |= len({outcome.seconds for outcome in outcomes}) > 1
    outcomes = _with_repeats_grouped(_with_even_trials(outcomes, path))
    return Imported("junit", to_episodes(outcomes, path, text if has_times else file_identity(path)))


def _suite_outcomes(
    suite: Element, names: Sequence[str], path: Path, *, by_pytest: bool
) -> Iterator[Outcome]:
    """`names` are those of the <testsuite> elements around this one."""
    by_pytest |= suite.get("name") in ("pytest", "pytest tests")
    if suite.tag == "testsuite":
        names = [*names, suite.get("name", "")[:1000]]
    _check_whole(suite, path)
    outcomes = [_outcome(case, names, path) for case in suite.iterfind("testcase")]
    yield from _first_attempts(outcomes, path) if by_pytest else outcomes
    for child in suite:
        if child.tag in _SUITES:
            yield from _suite_outcomes(child, names, path, by_pytest=by_pytest)


def _check_whole(suite: Element, path: Path) -> None:
    """Refuse a suite whose failures are not those of its tests, since they would all seem to have passed."""
    states_failures = any(suite.get(count, "").strip("0") for count in ("failures", "errors"))
    shows_failures = any(
        _child(case, *_FAILURES, *_ERRORS) is not None or _status(case) in (*_FAILED, "error")
        for case in suite.iter("testcase")
    )
    if _child(suite, *_FAILURES, *_ERRORS) is not None or (states_failures and not shows_failures):
        raise InputError(
            f"In {path}, the suite {excerpt(suite.get('name', ''))!r} reports a failure that belongs to none "
            "of its tests, so some may be missing. Fix that failure, and run the tests again."
        )


def _outcome(case: Element, suites: Sequence[str], path: Path) -> Outcome:
    name, group = case.get("name", "").strip(), case.get("classname", "").strip()
    if not name:
        raise InputError(
            f"{path} has a test with no name, as pytest writes when it is interrupted. Run the tests again."
        )
    if _stands_for_missing_tests(case):
        raise InputError(
            f"{path} says that {excerpt(name)} failed before its tests could run, so they are missing. Fix "
            "that error, and run the tests again."
        )
    # Jest repeats the name as the class, and Node calls every class "test".
    if group == name:
        task_id, group = name, "::".join(suites)
    else:
        group = "::".join(suites) if group in ("", "test") else group
        task_id = f"{group}::{name}" if group else name
    properties = {item.get("name"): item.get("value", "") for item in case.iterfind("properties/property")}
    labels = {
        TASK_KIND: properties.get(TASK_KIND) or excerpt(group)[-_KIND_LENGTH:],
        SCENARIO: properties.get(SCENARIO, ""),
    }
    duration = _DURATION.fullmatch(case.get("time", ""))
    reward, fault = _result(case)
    return Outcome(task_id, reward, fault, seconds=float(duration[0]) if duration else None, labels=labels)


def _stands_for_missing_tests(case: Element) -> bool:
    """Return whether this entry is a file that could not be loaded, or a class that could not be set up."""
    problem = _child(case, *_FAILURES, *_ERRORS)
    if problem is None:
        return False
    name, group = case.get("name", ""), case.get("classname")
    return (
        problem.get("message") == "collection failure"
        or group == "Test suite failed to run"
        or bool(_GROUP_SET_UP.search(name))
        or (group == name and bool(re.search(r"\.(test|spec)\.\w+$", name)))
    )


def _result(case: Element) -> tuple[float | None, str]:
    failure, error, skip = _child(case, *_FAILURES), _child(case, *_ERRORS), case.find("skipped")
    if failure is not None:
        cause = _cause(failure)
        if failure.get("type") == "cancelledByParent":
            return None, "The test was cancelled because its suite failed."
        if cause.startswith("[XPASS(strict)]"):
            return 1, ""
        return (None, f"A server could not be used: {cause}") if is_outage(cause) else (0, "")
    if error is not None:
        return None, f"The test had an error: {_cause(error)}"
    if skip is not None:
        reason = first_line(skip.get("message") or skip.text or "")
        if reason == "collection skipped":
            return None, f"All the tests of {case.get('name')} were skipped, and they count as one."
        if "xfail" in skip.get("type", "").lower() and not reason.startswith("[NOTRUN]"):
            return 0, ""
        return None, f"The test was skipped: {reason}" if reason else "The test was skipped."
    if _status(case) in _NOT_RUN:
        return None, f"The test has the status {_status(case)}."
    return (0 if _status(case) in _FAILED else 1), ""


def _cause(problem: Element) -> str:
    message, exception = first_line(problem.get("message") or problem.text or ""), problem.get("type", "")
    return message if exception in message else f"{exception}: {message}"


def _child(element: Element, *tags: str) -> Element | None:
    return next((child for child in element if child.tag in tags), None)


def _status(case: Element) -> str:
    return case.get("status", "").lower()


def _first_attempts(outcomes: Iterable[Outcome], path: Path) -> Iterator[Outcome]:
    """Give each of pytest's tests one outcome.

    pytest writes a failed attempt that was rerun as if it had passed, and a failed teardown as a second test.
    """
    rescued = 0
    for entries in _by_id(outcomes):
        last = entries[-1]
        failed = any(entry.reward == 0 for entry in entries)
        was_rescued = len(entries) > 1 and last.reward == 1
        rescued += was_rescued
        yield replace(last, reward=0) if failed or was_rescued else last
    if rescued:
        logger.warning(
            "In %s, %s passed only on a rerun. The first attempt counts, so that is a failure.",
            path,
            counted(rescued, "test"),
        )


def _with_even_trials(outcomes: Sequence[Outcome], path: Path) -> list[Outcome]:
    """Merge the results of a test that has more of them than most tests, keeping the worst.

    Those are reruns of a failure, or different tests with one name.
    """
    trials = usual_trials(outcomes).get(DEFAULT_SUITE, 1)
    even, merged = [], []
    for entries in _by_id(outcomes):
        if len(entries) > trials:
            merged.append(entries[0].task_id)
            parts: list[list[Outcome]] = [[] for _ in range(trials)]
            for position, entry in enumerate(entries):
                parts[position * trials // len(entries)].append(entry)
            entries = [min(part, key=lambda entry: (0, None, 1).index(entry.reward)) for part in parts]
        even += entries
    if merged:
        logger.warning(
            "%s repeats %s, such as %r. Only the worst result of a name counts, so give each test its own.",
            path,
            counted(len(merged), "test name"),
            excerpt(merged[0]),
        )
    return even


def _with_repeats_grouped(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Make one scenario of pytest-repeat's copies of a test, since they are not independent evidence."""
    repeats = {
        outcome.task_id: (outcome.task_id[: found.start()], int(found["count"]))
        for outcome in outcomes
        if (found := _REPEAT.search(outcome.task_id))
    }
    copies = Counter(repeats.values())
    grouped = []
    for outcome in outcomes:
        test, count = repeats.get(outcome.task_id, ("", 0))
        if copies[test, count] == count > 1 and not outcome.labels[SCENARIO]:
            outcome = replace(outcome, labels={**outcome.labels, SCENARIO: test})
        grouped.append(outcome)
    return grouped


def _by_id(outcomes: Iterable[Outcome]) -> Iterable[list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.task_id].append(outcome)
    return groups.values()
