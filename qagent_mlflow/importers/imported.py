"""The protocol of an importer, and what it returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.episode import Episode
from qagent_mlflow.io.json_rows import JsonRow

# In characters, for the reason why an episode is unscored.
LONGEST_FAULT = 1000


@dataclass(frozen=True)
class Imported:
    format: str
    # A response that awaits a verdict is unscored, and its `fault` is NOT_JUDGED.
    episodes: list[Episode]
    # Where the file states them. A run with no user has the simulator "solo".
    model: str | None = None
    user_simulator: str | None = None


class Importer(Protocol):
    """The module that reads one format of results. The table in __init__.py lists them."""

    def recognises(self, row: dict[str, Any]) -> bool:
        """Return whether a file that begins with this JSON object is in this format."""

    def read(self, rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
        """Turn all the file's rows into episodes. `rules` map error texts to channels."""
