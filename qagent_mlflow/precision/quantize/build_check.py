"""Tells a checkpoint that its bits made worse from one that a fault of the quantizer broke."""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.writing import write_atomically
from qagent_mlflow.manifest import BuildCheck
from qagent_mlflow.precision.checkpoint import Checkpoint, download
from qagent_mlflow.precision.quantize.process import run_worker

CHECK_FILE = "qagent_build_check.json"

logger = logging.getLogger(__name__)


def measure_build(source: Checkpoint, built: Checkpoint, recipe: dict[str, Any]) -> None:
    """Measure a checkpoint from the cache against its source, unless that is stored with it already."""
    if stored_check(built):
        return
    folder = Path(built.name)
    print(f"Checking how far {folder.name} diverges from the original model", file=sys.stderr)
    job = {"source": str(download(source)), "checkpoint": built.name, "recipe": recipe}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(f"{folder}.check.log")
            found = run_worker("build_check_worker", job, f"measure {folder.name}", Path(scratch), log)
        check = BuildCheck(**found)
        write_atomically(folder / CHECK_FILE, check.model_dump_json(indent=2) + "\n")
        print(f"On held-out text, {check}.", file=sys.stderr)
    # vLLM runs models that transformers cannot load, so this must not stop the run.
    except (RunError, OSError) as error:
        logger.warning(
            "%s. The run continues, but this checkpoint was not checked for faults of the quantizer.", error
        )


def stored_check(checkpoint: Checkpoint) -> BuildCheck | None:
    try:
        return BuildCheck.model_validate_json((Path(checkpoint.name) / CHECK_FILE).read_bytes())
    except (OSError, ValueError):
        return None


def refuse_broken_build(checkpoint: Checkpoint) -> None:
    if (check := stored_check(checkpoint)) and check.is_broken:
        raise InputError(
            f"{checkpoint.name} is a broken build: {check}. A run would mistake this fault of the quantizer "
            "for the cost of fewer bits. Try more or other calibration text, or another method. To run it "
            "anyway, pass --checks off."
        )
