"""How the process behaves: exit codes, signals, logging, and a standard output that holds only results."""

import atexit
import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from types import FrameType
from typing import NoReturn

import click

from qagent_mlflow.cli.help import show_usage_error
from qagent_mlflow.errors import QagentError, RunError
from qagent_mlflow.io.garbage import rare_collections
from qagent_mlflow.io.redact import redact
from qagent_mlflow.report.text import printable


@rare_collections()
def run(command: click.Command) -> NoReturn:
    _log_to_stderr()
    # The collector would walk every object once more at the exit.
    atexit.register(gc.freeze)
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    # Under nohup it is ignored, and stays so.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, _interrupt)
    try:
        sys.exit(command.main(prog_name="qagent", standalone_mode=False) or 0)
    except click.UsageError as error:
        show_usage_error(error)
        sys.exit(error.exit_code)
    except QagentError as error:
        _fail(f"Error: {error}", error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail("Interrupted. Finished episodes are saved, and the same command resumes.", RunError.exit_code)
    except Exception:
        # Python's own exit code would be 1, which a pipeline reads as a gate's FAIL.
        _fail(f"{traceback.format_exc()}This is a fault in qagent. Please report it.", RunError.exit_code)


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send standard output to standard error, since what libraries and children print would break --json."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # `mlflow run` follows Ctrl-C with SIGTERM, which must not cut the clean-up short.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _fail(message: str, code: int) -> NoReturn:
    try:
        click.echo(_safe(message), err=True)
    except OSError:
        # The log is on a full disk. Python would try it again as it exits, and change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.exit(code)


def _safe(text: str) -> str:
    return "\n".join(map(printable, redact(text).split("\n")))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _safe(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    # As the process exits, this one would print that it is flushing traces, below the verdict.
    logging.getLogger("mlflow.tracing.export.async_export_queue").setLevel(logging.WARNING)
    # These would announce each new table of a local store, and each wait for a version.
    for name in ("mlflow.store.db.utils", "mlflow.store.model_registry.abstract_store"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logger = logging.getLogger("qagent_mlflow")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
