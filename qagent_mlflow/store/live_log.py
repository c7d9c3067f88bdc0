"""Keeps an arm's MLflow run up to date while the arm plays, here or in a child process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.errors import QagentError
from qagent_mlflow.io.output_folder import server_log
from qagent_mlflow.store.publish import log_settings
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.uploads import Uploader

logger = logging.getLogger(__name__)


class LiveLog:
    """A failure of the store only warns, since it must not stop the episodes of a model that is loaded."""

    def __init__(self, arm: Arm, folder: Path, run_id: str) -> None:
        self._arm, self._folder, self._run_id = arm, folder, run_id
        self._uploader: Uploader | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.end(is_whole=error_type is None)

    def begin(self) -> None:
        """Call this only once the folder is known to hold no other run. A second call does nothing."""
        if self._uploader:
            return
        with only_warning(self._folder):
            log_settings(self._arm, self._folder, self._run_id)
        self._uploader = Uploader(self._run_id, self._folder)

    def end(self, *, is_whole: bool) -> None:
        """Stop uploading. A run that is not whole gets its last episodes, and its server's log."""
        if self._uploader:
            self._uploader.stop(send_the_rest=not is_whole)
        if not (is_whole or self._arm.settings.is_private):
            with only_warning(self._folder):
                results.log_files([server_log(self._folder, self._arm.backend.name)], run_id=self._run_id)


@contextmanager
def only_warning(folder: Path) -> Iterator[None]:
    """Turn a failure of the store into a warning."""
    try:
        yield
    except QagentError as error:
        logger.warning("%s The files are in %s.", error, folder)
