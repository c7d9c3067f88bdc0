"""Measures what a repair prompt did at each precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference, HypothesisTest, difference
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
    shared = list(set(reference.paired.task_ids) & set(contrast.paired.task_ids))
    if not shared:
        return None
    at_baseline, here = (
        paired.scenario_differences(measure, np.isin(paired.task_ids, shared))
        for paired in (reference.paired, contrast.paired)
    )
    return difference(measure, at_baseline, here, owner=(reference, contrast))
