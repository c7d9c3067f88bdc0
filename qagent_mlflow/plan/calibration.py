"""Checks that no checkpoint is calibrated on the tasks that will judge it."""

from collections.abc import Sequence

from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.suites import PlannedSuite
from qagent_mlflow.precision.calibration.samples import MOST_TOKENS_BY_DEFAULT, read_samples
from qagent_mlflow.traffic.calibration import DISTINCTIVE_LENGTH, sample_text

# Few texts average more characters a token, so a build reads no further than this many for each.
_CHARACTERS_A_TOKEN = 8


def check_calibration_is_apart(suites: Sequence[PlannedSuite], arms: Sequence[Arm]) -> None:
    # Arms that read as much of the same file are checked once.
    readers = {
        (arm.settings.quantize.calibration, arm.settings.quantize.calibration_tokens): arm
        for arm in arms
        if _calibrates(arm)
    }
    for arm in readers.values():
        options = arm.settings.quantize
        read = _CHARACTERS_A_TOKEN * (options.calibration_tokens or MOST_TOKENS_BY_DEFAULT)
        text = "\n".join(map(sample_text, read_samples(options.calibration)))[:read]
        # A replayed conversation has no prompt. It is left out of the calibration text as that is read.
        for planned in suites:
            name, tasks = planned.name, planned.tasks
            if seen := [
                task.id for task in tasks if len(task.prompt) >= DISTINCTIVE_LENGTH and task.prompt in text
            ]:
                raise InputError(
                    f"The calibration file {options.calibration} holds {len(seen)} of the evaluated tasks "
                    f"of {name}, such as {seen[0]}, which would make {arm.label} look better than it is. "
                    "Remove those tasks from the file, or evaluate other tasks with another --seed."
                )


def _calibrates(arm: Arm) -> bool:
    precision, options = arm.precision, arm.settings.quantize
    uses_text = (precision.needs_quantizing and precision.method != "rtn") or options.imatrix
    return bool(options.calibration) and uses_text
