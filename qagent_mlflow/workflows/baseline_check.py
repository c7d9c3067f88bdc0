"""Watches a sweep's baseline, so that a broken set-up stops the sweep before any candidate is built."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from qagent_mlflow.analysis.setup_faults import FIRST_EPISODES, diagnose_setup
from qagent_mlflow.episode import Episode, parse_record
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.migrations import upgrade_episode
from qagent_mlflow.report.setup_faults import symptom_and_fix

_SET_ASIDE = "broken-baselines"
_SECONDS_BETWEEN_READS = 1


class BrokenBaseline(InputError):
    """The baseline's first episodes show a fault of the set-up."""


class BaselineCheck:
    def __init__(self, folder: Path) -> None:
        """`folder` is the output folder of the baseline, which another process writes."""
        self.passed = False
        self._folder = folder
        self._started = time.time()
        self._next_read = 0.0

    def update(self, *, ended: bool) -> None:
        """Judge each suite whose first episodes are in, or every suite if the run has ended.

        Raises BrokenBaseline.
        """
        if self.passed or not (ended or time.monotonic() >= self._next_read):
            return
        self._next_read = time.monotonic() + _SECONDS_BETWEEN_READS
        if not ((self._folder / MANIFEST_FILE).exists() and (self._folder / EPISODES_FILE).exists()):
            self.passed = ended
            return
        manifest = read_manifest(self._folder / MANIFEST_FILE)
        wanted = {
            name: min(FIRST_EPISODES, suite.tasks * manifest.trials)
            for name, suite in manifest.suites.items()
        }
        first: dict[str, list[Episode]] = defaultdict(list)
        for episode in self._episodes():
            if len(first[episode.suite]) < FIRST_EPISODES:
                first[episode.suite].append(episode)
            if all(len(first[name]) >= number for name, number in wanted.items()):
                break
        ready = [name for name, number in wanted.items() if ended or len(first[name]) >= number]
        for name in ready:
            if found := diagnose_setup(first[name]):
                symptom, fix = symptom_and_fix(found)
                reply = "" if found.raw_reply is None else f"\nOne raw reply: {found.raw_reply!r}"
                raise BrokenBaseline(
                    f"The baseline's first episodes of {name} show a fault of the set-up, so the sweep "
                    f"has stopped: {symptom}.{reply}\n{fix}"
                )
        self.passed = len(ready) == len(wanted)

    def set_aside(self) -> Path:
        """Move the baseline's folder away, so that its episodes are not kept once the set-up is mended."""
        parent = self._folder.parent / _SET_ASIDE
        parent.mkdir(exist_ok=True)
        places = (parent / f"{self._folder.name}-{number}" for number in count(1))
        return self._folder.rename(next(place for place in places if not place.exists()))

    def _episodes(self) -> Iterator[Episode]:
        path = self._folder / EPISODES_FILE
        for line in read_lines(path, "episodes file"):
            # The last line may still be being written.
            if line.endswith("}\n"):
                episode = parse_record(Episode, line, str(path), upgrade_episode)
                # An unscored episode from an earlier attempt is about to be played again.
                if episode.settled or (episode.started_at or 0) >= self._started:
                    yield episode


@contextmanager
def setting_aside_if_broken(check: BaselineCheck | None) -> Iterator[None]:
    """The block must have stopped the baseline's process by the time that it ends."""
    try:
        yield
    except BrokenBaseline as error:
        assert check
        raise InputError(
            f"{error}\nThe episodes are in {check.set_aside()}. To run anyway, pass --checks off."
        ) from None
