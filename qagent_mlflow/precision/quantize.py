"""Quantized checkpoints, made once and kept in the cache under a hash of all that defines them."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.precision.calibration import Sample, read_samples
from qagent_mlflow.precision.checkpoint import Checkpoint, download, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.checks import check_build, starting_checkpoint
from qagent_mlflow.precision.digests import file_digest
from qagent_mlflow.precision.gpus import gpu_count
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.quantize_process import QuantizeJob, run_job
from qagent_mlflow.precision.repository import CONFIG
from qagent_mlflow.precision.spec import Precision

RECIPE_FILE = "qagent_recipe.json"
# Raise it when a change to qagent's own code would change a checkpoint's bytes.
_RECIPE_VERSION = 1
_LIBRARIES = ("gptqmodel", "torch", "transformers")


def prepare_checkpoint(
    model: str | None, precision: Precision, options: QuantizeOptions, *, revision: str | None = None
) -> Checkpoint:
    """Return the checkpoint to run: the source itself, unless it has to be quantized first."""
    source = starting_checkpoint(model, precision, revision)
    if not precision.needs_quantizing:
        return source
    check_build(source, precision, options)
    samples = [] if precision.method == "rtn" else read_samples(options.calibration)
    wanted = _recipe(source, precision, options, samples)
    stem = re.sub(r"[^\w.-]", "_", Path(source.name).name, flags=re.ASCII)[:100]
    name = f"{stem}-{precision.method}{precision.bits}-{content_hash(wanted)[:16]}"
    folder = cache_dir() / "checkpoints" / name
    if not _is_complete(folder):
        with _locked(folder):
            if not _is_complete(folder):
                _build(source, wanted, samples, folder)
    return inspect_checkpoint(str(folder))


def recipe(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """Return how qagent made this checkpoint, or None if it did not."""
    return checkpoint.repository().document(RECIPE_FILE).get("recipe")


def _recipe(
    source: Checkpoint, precision: Precision, options: QuantizeOptions, samples: list[Sample]
) -> dict[str, Any]:
    device = "cuda" if gpu_count() and not version("torch").endswith("+cpu") else "cpu"
    folder = download(source)
    return {
        "version": _RECIPE_VERSION,
        "source_sha256": fingerprint(source).sha256,
        "tokenizer_sha256": content_hash({file: file_digest(folder / file) for file in _kept_files(source)}),
        "method": precision.method,
        "bits": precision.bits,
        "group_size": choose_group_size(source, precision.group_size or options.group_size),
        # vLLM's kernels want GPTQ symmetric and AWQ with zero points.
        "symmetric": precision.method != "awq",
        # The text is hashed and not its tokens, because some chat templates write today's date.
        "calibration_sha256": content_hash(samples) if samples else None,
        "calibration_token_limit": options.calibration_tokens if samples else None,
        "device": device,
        "dtype": _working_dtype(source, precision, device),
        "libraries": {name: version(name) for name in _LIBRARIES},
    }


def _working_dtype(source: Checkpoint, precision: Precision, device: str) -> str:
    if device == "cuda":
        return "float16" if source.stored_dtype == "float16" else "bfloat16"
    # Most CPUs are fastest in float32, but gptqmodel's AWQ gives a broken model in it.
    return "bfloat16" if precision.method == "awq" else "float32"


def _kept_files(source: Checkpoint) -> list[str]:
    """Return the tokenizer, chat templates and generation settings, which a quantized copy must keep."""
    small = source.repository().small_files()
    return [file for file in small if file != CONFIG and not file.endswith(".index.json")]


def _is_complete(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / RECIPE_FILE).read_bytes())["file_sizes"]
        return all((folder / file).stat().st_size == size for file, size in sizes.items())
    except (OSError, ValueError, KeyError):
        return False


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process that is making {folder.name}", file=sys.stderr)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache {folder.parent}: {error.strerror}. "
            "Set QAGENT_CACHE to another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _build(source: Checkpoint, wanted: dict[str, Any], samples: list[Sample], folder: Path) -> None:
    # The lock is ours, so these are a damaged checkpoint and the remains of builds that were killed.
    for stale in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
        shutil.rmtree(stale, ignore_errors=True)
    title = f"{Path(source.name).name} to {wanted['method']}{wanted['bits']} on {wanted['device']}"
    try:
        with tempfile.TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
            output = Path(scratch, "checkpoint")
            job = QuantizeJob(str(download(source)), str(output), wanted, samples)
            outcome = run_job(job, title, Path(scratch), log=Path(f"{folder}.log"))
            _restore_source_files(source, output)
            _seal(output, wanted | outcome)
            output.rename(folder)
    except OSError as error:
        raise RunError(
            f"Cannot write the checkpoint {folder}: {error.strerror or error}. "
            "Free some space, or set QAGENT_CACHE to another folder."
        ) from None


def _restore_source_files(source: Checkpoint, output: Path) -> None:
    """Copy the source's tokenizer and config back, since gptqmodel rewrites them and the baseline's would
    differ.
    """
    settings = json.loads((output / CONFIG).read_bytes())["quantization_config"]
    for path in output.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif ".safetensors" not in path.name:
            path.unlink()
    original = download(source)
    for file in _kept_files(source):
        (output / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(original / file, output / file)
    _write_json(output / CONFIG, source.config | {"quantization_config": settings})
    _write_json(output / "quantize_config.json", settings)


def _seal(output: Path, made: dict[str, Any]) -> None:
    files = [path for path in sorted(output.rglob("*")) if path.is_file()]
    sizes = {path.relative_to(output).as_posix(): path.stat().st_size for path in files}
    _write_json(output / RECIPE_FILE, {"recipe": made, "file_sizes": sizes})
    # Otherwise a power cut could keep the rename and lose the data.
    for path in (*files, output / RECIPE_FILE):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
