"""Measures what a repair prompt did at each precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference, HypothesisTest, difference
from qagent_mlflow.analysis.compare.findings import Statement
from qagent_mlflow.analysis.compare.wording import change, describe, p_value, span
from qagent_mlflow.episode import Channel


@dataclass(frozen=True)
class RepairEffect:
    """The effect of a repair prompt. `contrast` compares a precision with the prompt and without it."""

    contrast: Contrast
    channel: Channel
    # How much more the prompt moved the channel here than at the baseline. None for the baseline itself.
    beyond_baseline: Difference | None

    @property
    def differences(self) -> list[Difference]:
        found = self.contrast.differences
        return [found["success"], *(found[f"errors/{channel}"] for channel in Channel), found["errors/all"]]

    @property
    def tests(self) -> list[HypothesisTest]:
        return [*self.differences, *filter(None, [self.beyond_baseline])]

    @property
    def headline(self) -> str:
        target = self.contrast.differences[f"errors/{self.channel}"]
        if not target.significant:
            return f"No clear effect of the repair prompt on {self.channel} errors"
        return f"The repair prompt {'raised' if target.difference > 0 else 'cut'} {self.channel} errors"

    @property
    def statements(self) -> list[Statement]:
        found = self.contrast.differences
        moved = [each for each in self.differences[1:] if each.difference]
        shown = {each.measure: each for each in (found[f"errors/{self.channel}"], found["success"], *moved)}
        return [*(self._statement(each) for each in shown.values()), *self._against_baseline()]

    def _statement(self, found: Difference) -> Statement:
        return Statement(f"{describe(found, self.contrast)}.{_certainty(found)}", found.measure)

    def _against_baseline(self) -> Iterator[Statement]:
        if extra := self.beyond_baseline:
            yield Statement(
                f"Beyond what it did for the baseline, the prompt moved {self.channel} errors by "
                f"{change(extra.difference, is_share=False)} an episode (95% interval {span(extra)})."
                f"{_certainty(extra)}"
            )


def repair_effects(
    arms: Sequence[tuple[Contrast, Channel]], baseline: Sequence[Contrast]
) -> list[RepairEffect]:
    """Return the effect in each contrast.

    `baseline` lists the contrasts that belong to the baseline precision.
    """
    references = {contrast.suite: contrast for contrast in baseline}
    return [
        RepairEffect(contrast, channel, _beyond(references.get(contrast.suite), contrast, channel))
        for contrast, channel in arms
    ]


def _beyond(reference: Contrast | None, contrast: Contrast, channel: Channel) -> Difference | None:
    if reference is None or reference is contrast:
        return None
    measure = f"errors/{channel}"
    shared = set(reference.paired.tasks) & set(contrast.paired.tasks)
    if not shared:
        return None
    ours, theirs = (
        each.paired.scenario_differences(measure, np.array([task in shared for task in each.paired.tasks]))
        for each in (reference, contrast)
    )
    return difference(measure, ours, theirs, owner=(reference, contrast))


def _certainty(found: Difference) -> str:
    if not found.difference:
        return ""
    if found.significant:
        return f" Adjusted p {p_value(found.p_adjusted)}."
    return f" Not established: this could be chance (adjusted p {p_value(found.p_adjusted)})."
