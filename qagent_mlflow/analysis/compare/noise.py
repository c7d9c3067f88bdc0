"""The noise of a set-up, as a sweep's control shows it: the baseline again, with another sampling seed."""

from dataclasses import dataclass

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.wording import change


@dataclass(frozen=True)
class Noise:
    # The control against the baseline.
    contrast: Contrast
    is_greedy: bool

    def describe(self) -> str:
        score, flips = self.contrast.differences["success"], self.contrast.flips
        text = (
            f"Noise: running the baseline again ({self.contrast.candidate}) changed success by "
            f"{change(score.difference, is_share=True)} points, with {round(flips.lost, 1):g} tasks lost and "
            f"{round(flips.gained, 1):g} gained."
        )
        if self.contrast.paired.is_replay:
            text = (
                f"Noise: running the baseline again ({self.contrast.candidate}) changed the share of replies "
                f"that agree by {change(score.difference, is_share=True)} points. It fell in "
                f"{score.tasks_down} conversations and rose in {score.tasks_up}."
            )
        if self.is_greedy:
            text += " At temperature 0 the seed has no effect, so this is only the engine's own noise."
        return text
