"""The tasks that the report lists, and the tasks behind each check and finding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.examples import Example, examples_of, transcripts_of
from qagent_mlflow.analysis.compare.shifts import failure_kind
from qagent_mlflow.analysis.measures.lookup import more_is_better
from qagent_mlflow.analysis.privacy import shareable
from qagent_mlflow.analysis.suite_kinds import KindTraits
from qagent_mlflow.report.page.failures import explain
from qagent_mlflow.report.page.names import FAILED_BY, plain_name
from qagent_mlflow.report.page.transcripts import Transcripts, outcome

MOST_LISTED = 3000
_MOST_EXAMPLES = 200
# Every topic gets this many transcripts before the list of tasks gets the rest.
_FIRST_EXAMPLES = 10
WORSE, BETTER, SAME = "worse", "better", "same"


@dataclass(frozen=True)
class Entry:
    """One task of one candidate, by the trial that shows it best."""

    # The contrast's number in `TaskBook.groups`.
    group: int
    task: str
    kind: str | None
    # How the candidate's success on the task compares with the baseline's, and each run's result in words.
    change: str
    results: list[str]
    # Of the run that did worse, or of the candidate if both did equally well.
    causes: list[str]
    why: str
    # The transcripts' number, or None if the report had no room for them.
    pair: int | None


@dataclass
class Topic:
    """The tasks on which one measure differs."""

    number: int
    contrast: Contrast
    measure: str
    examples: list[Example]
    entries: list[int] = field(default_factory=list)

    @property
    def worse(self) -> int:
        # More failures of one kind are worse, as for any measure of which less is better.
        is_good = not self.measure.startswith(FAILED_BY) and more_is_better(self.measure)
        return sum((example.change < 0) == is_good for example in self.examples)

    @property
    def better(self) -> int:
        return len(self.examples) - self.worse


class TaskBook:
    """Collects the topics that the page links to. `fill` then reads their episodes, within the size limit.

    With `to_share`, private episodes lose their text before anything is said about them.
    """

    def __init__(self, listed: Sequence[Contrast], *, to_share: bool) -> None:
        self.groups = list(listed)
        self.entries: list[Entry] = []
        # The entries in the list of tasks, and how many it would have with no limit.
        self.listed: list[int] = []
        self.total = 0
        self._to_list = list(listed)
        self._to_share = to_share
        self._topics: dict[tuple[Contrast, str], Topic] = {}
        self._numbers: dict[tuple[Contrast, int, int], int] = {}
        self._transcripts = Transcripts()

    def topic(self, contrast: Contrast | None, measure: str | None) -> Topic | None:
        """Return the tasks behind a measure or `failed_by/KIND`, or None if it differs on none."""
        if not (contrast and measure):
            return None
        if (contrast, measure) not in self._topics:
            if contrast not in self.groups:
                self.groups.append(contrast)
            examples = _examples(contrast, measure)
            self._topics[contrast, measure] = Topic(len(self._topics), contrast, measure, examples)
        topic = self._topics[contrast, measure]
        return topic if topic.examples else None

    def known_topic(self, contrast: Contrast, measure: str | None) -> Topic | None:
        """Return a topic that was asked for before `fill`, if the report holds any of its transcripts."""
        topic = self._topics.get((contrast, measure or ""))
        return topic if topic and topic.entries else None

    def fill(self) -> None:
        """Topics and candidates take turns, so that each keeps its best examples when not all fit."""
        wanted = [_listed_examples(contrast) for contrast in self._to_list]
        self.total = sum(map(len, wanted))
        flipped = [[example for example in examples if example.change] for examples in wanted]
        unchanged = [[example for example in examples if not example.change] for examples in wanted]
        self._fill_topics(range(_FIRST_EXAMPLES))
        self._fill_list(flipped)
        self._fill_topics(range(_FIRST_EXAMPLES, _MOST_EXAMPLES))
        self._fill_list(unchanged)
        order = [WORSE, BETTER, SAME]
        self.listed.sort(key=lambda at: (order.index(self.entries[at].change), self.entries[at].group))

    def example(self, contrasts: Sequence[Contrast], topic: Topic | None = None) -> tuple[int, Entry] | None:
        """Return a task that got worse, with its number. It has the commonest cause of such tasks.

        It is one of the topic's tasks if any of those got worse, so that it illustrates the verdict's reason.
        """
        groups = [self.groups.index(contrast) for contrast in contrasts if contrast in self.groups]
        first_causes = {}
        for number in self.listed:
            entry = self.entries[number]
            if entry.group in groups and entry.change == WORSE and entry.causes:
                first_causes[number] = entry.causes[0]
        counts = Counter(first_causes.values())
        shown = [number for number in first_causes if self.entries[number].pair is not None]
        if not shown:
            return None
        behind = set(topic.entries if topic else ())
        best = max(shown, key=lambda number: (number in behind, counts[first_causes[number]]))
        return best, self.entries[best]

    def document(self) -> dict[str, Any]:
        """Return what the page's script reads."""
        groups = [
            {
                "names": [contrast.baseline, contrast.candidate],
                "suite": contrast.suite,
                "replay": not contrast.paired.traits.is_solved_or_failed,
            }
            for contrast in self.groups
        ]
        topics = [
            {
                "title": plain_name(topic.measure, topic.contrast.paired.kind) or topic.measure,
                "measure": topic.measure,
                "group": self.groups.index(topic.contrast),
                "total": len(topic.examples),
                "entries": topic.entries,
            }
            for topic in self._topics.values()
        ]
        return {
            "groups": groups,
            "entries": list(map(asdict, self.entries)),
            "listed": self.listed,
            "topics": topics,
            "pairs": self._transcripts.pairs,
            "systems": list(self._transcripts.systems),
        }

    def _fill_topics(self, ranks: range) -> None:
        topics = list(self._topics.values())
        for at, example in _in_turn([topic.examples for topic in topics], ranks):
            topic = topics[at]
            if (
                not self._transcripts.is_full
                or (topic.contrast, example.task, example.trial) in self._numbers
            ):
                number = self._entry(topic.contrast, example)
                if self.entries[number].pair is not None:
                    topic.entries.append(number)

    def _fill_list(self, examples: Sequence[Sequence[Example]]) -> None:
        for at, example in _in_turn(examples, range(MOST_LISTED)):
            if len(self.listed) < MOST_LISTED:
                self.listed.append(self._entry(self._to_list[at], example))

    def _entry(self, contrast: Contrast, example: Example) -> int:
        key = contrast, example.task, example.trial
        if key in self._numbers:
            return self._numbers[key]
        paired = contrast.paired
        baseline, candidate = (
            shareable(episode) if self._to_share else episode for episode in transcripts_of(paired, example)
        )
        facts = [run.by_task[example.task] for run in (paired.baseline_episodes, paired.candidate_episodes)]
        has_flaw = [any(episode.has_text_flaw for episode in own) for own in facts]
        reasons = (
            explain(baseline, candidate, check_text=has_flaw[0]),
            explain(candidate, baseline, check_text=has_flaw[1]),
        )
        trials = [[episode["success"] for episode in own if episode.scored] for own in facts]
        gap = round(float(np.mean(trials[1]) - np.mean(trials[0])), 6)
        failed = reasons[0] if gap > 0 else reasons[1]
        self._numbers[key] = len(self.entries)
        self.entries.append(
            Entry(
                self.groups.index(contrast),
                paired.task_ids[example.task],
                (paired.task_kinds[example.task] or None) if paired.task_kinds else None,
                _change(gap),
                [
                    _result(values, outcome(episode), paired.traits)
                    for values, episode in zip(trials, (baseline, candidate), strict=True)
                ],
                list(dict.fromkeys(reason.cause for reason in failed if not reason.is_secondary)),
                failed[0].text if failed else "",
                self._transcripts.add((baseline, candidate), reasons),
            )
        )
        return self._numbers[key]


def _change(gap: float) -> str:
    if not gap:
        return SAME
    return BETTER if gap > 0 else WORSE


def _result(successes: Sequence[float], shown: str, traits: KindTraits) -> str:
    if len(successes) == 1:
        return shown
    if not traits.is_solved_or_failed:
        return f"{np.mean(successes):.0%} of replies agree"
    return f"solved {round(sum(successes), 2):g} of {len(successes)}"


def _in_turn(examples: Sequence[Sequence[Example]], ranks: range) -> Iterator[tuple[int, Example]]:
    for rank in ranks:
        yield from ((at, found[rank]) for at, found in enumerate(examples) if rank < len(found))


def _listed_examples(contrast: Contrast) -> list[Example]:
    """Return the tasks that got worse, those that got better, and those that both runs failed as often."""
    paired = contrast.paired
    found = examples_of(paired, "success")
    found.sort(key=lambda example: (example.change > 0, -abs(example.change)))
    flipped = {example.task for example in found}
    failures = paired.candidate["success"] < 1
    rows = (int(row) for row in np.flatnonzero(failures.any(axis=1)))
    return found + [Example(row, int(failures[row].argmax()), 0) for row in rows if row not in flipped]


def _examples(contrast: Contrast, measure: str) -> list[Example]:
    paired = contrast.paired
    if not measure.startswith(FAILED_BY):
        return examples_of(paired, measure)
    kind, found = measure.removeprefix(FAILED_BY), []
    tasks = zip(paired.baseline_episodes.by_task, paired.candidate_episodes.by_task, strict=True)
    for task, (baselines, candidates) in enumerate(tasks):
        newly_failed = [
            trial
            for trial, (baseline, candidate) in enumerate(zip(baselines, candidates, strict=False))
            if failure_kind(candidate) == kind and failure_kind(baseline) != kind
        ]
        if newly_failed:
            found.append(Example(task, newly_failed[0], len(newly_failed) / len(candidates)))
    return sorted(found, key=lambda example: -example.change)
