"""The result of one of the doctor's checks."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from qagent_mlflow.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Literal["ok", "warning", "failed"]
    text: str


def enforce(results: Iterable[CheckResult]) -> None:
    """Log each warning, and raise InputError at the first check that failed."""
    for result in results:
        if result.status == "failed":
            raise InputError(
                f"The check '{result.name}' failed. {result.text} To run anyway, pass --checks off."
            )
        if result.status == "warning":
            logger.warning("The check '%s' gave a warning. %s", result.name, result.text)
