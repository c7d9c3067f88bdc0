"""The child's side of `process.py`: it reads its job, reports to its parent, and ends with it."""

import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from qagent_mlflow.errors import QagentError
from qagent_mlflow.io.redact import one_line
from qagent_mlflow.precision.quantize.process import EVENT, JOB_FILE


def serve(work: Callable[[dict[str, Any]], dict[str, Any]]) -> NoReturn:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    status = 0
    try:
        report(outcome=work(json.loads(Path(JOB_FILE).read_bytes())))
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, QagentError) else f"{type(error).__name__}: "
        report(error=kind + one_line(error))
        status = 1
    sys.stdout.flush()
    # After a failure, gptqmodel's threads could keep a normal exit waiting for ever.
    os._exit(status)


def report(**event: object) -> None:
    # One write, on a line of its own, so that gptqmodel's threads cannot cut into it.
    os.write(1, f"\n{EVENT}{json.dumps(event)}\n".encode())


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
