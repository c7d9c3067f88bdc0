"""Makes GGUF files with llama.cpp's converter and llama-quantize, or finds them in the cache."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qagent_mlflow.config.options import ArmSettings, QuantizeOptions
from qagent_mlflow.errors import InputError, require_extra
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.precision.cache import RECIPE_FILE, cached_build
from qagent_mlflow.precision.calibration.samples import MOST_TOKENS_BY_DEFAULT, Sample, read_samples
from qagent_mlflow.precision.checkpoint import Checkpoint, download, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.checks import starting_checkpoint
from qagent_mlflow.precision.digests import file_digest
from qagent_mlflow.precision.gguf import programs
from qagent_mlflow.precision.gguf.calibration_text import calibration_text
from qagent_mlflow.precision.gguf.names import FLOAT_TYPES
from qagent_mlflow.precision.spec import Precision

CONVERTER = "convert_hf_to_gguf.py"
# Raise it when a change to qagent's own code would change a file's bytes.
_RECIPE_VERSION = 1
_IMATRIX_FILE = "imatrix.gguf"
_CHUNK_TOKENS = 512


def prepare_gguf(precision: Precision, settings: ArmSettings) -> Checkpoint:
    """Return the GGUF file to run. It is converted and quantized first, as far as the precision needs."""
    source = starting_checkpoint(settings.model, precision, settings.revision)
    check_gguf_build(source, precision, settings)
    if not source.gguf:
        source = _converted(source, converter_path(settings))
    wanted = _type_to_make(source, precision)
    return _quantized(source, wanted, settings.quantize) if wanted else source


def check_gguf_build(source: Checkpoint, precision: Precision, settings: ArmSettings) -> None:
    """Raise InputError if a program or an input for the precision's GGUF file is missing."""
    if not source.gguf:
        if source.quantization:
            raise InputError(
                f"{source.name} is quantized in Hugging Face's format ({source.quantization}), which "
                "llama.cpp does not run. Use the vllm or the hf back end for it."
            )
        converter_path(settings)
        require_extra("hf", "torch", "transformers", "sentencepiece")
    if _type_to_make(source, precision):
        programs.find_program(programs.QUANTIZE)
    if uses_imatrix(source, precision, settings.quantize):
        programs.find_program(programs.IMATRIX)
        calibration_text(read_samples(settings.quantize.calibration), source.chat_template)


def converter_path(settings: ArmSettings) -> Path:
    """Return the converter's script. The option may also name the checkout of llama.cpp that holds it."""
    if not (given := settings.llamacpp.converter):
        raise InputError(
            "llama.cpp runs only GGUF files, and this model is not one. Give an F16 or BF16 GGUF file as "
            f"--model. To convert a Hugging Face model, pass --converter with the path of {CONVERTER} in "
            "llama.cpp's source."
        )
    script = given / CONVERTER if given.is_dir() else given
    if not script.is_file():
        raise InputError(
            f"The converter {script} does not exist. Give the path of {CONVERTER} in llama.cpp's source."
        )
    return script


def uses_imatrix(source: Checkpoint, precision: Precision, options: QuantizeOptions) -> bool:
    return options.imatrix and bool(precision.spec.gguf_type and _type_to_make(source, precision))


def gguf_recipe(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return how qagent made this GGUF file. It is empty for a file that qagent did not make."""
    path = Path(checkpoint.name)
    if not (path.is_absolute() and path.with_name(RECIPE_FILE).is_file()):
        return {}
    stored = json.loads(path.with_name(RECIPE_FILE).read_bytes())
    return dict(stored["recipe"]) if path.name in stored["file_sizes"] else {}


def _type_to_make(source: Checkpoint, precision: Precision) -> str | None:
    """Return the type for llama-quantize, or None if the source has the precision's type already."""
    if source.quantization or not precision.method:
        return None
    wanted = precision.spec.gguf_type or FLOAT_TYPES[str(precision.dtype)]
    return None if wanted == _stored_type(source) else wanted


def _stored_type(source: Checkpoint) -> str:
    """A model that states no type is converted to f32, which loses nothing."""
    return FLOAT_TYPES.get(source.stored_dtype or "", "f32")


def _converted(source: Checkpoint, converter: Path) -> Checkpoint:
    repository, kind = source.repository(), _stored_type(source)
    folder, name = download(source), Path(source.name).name
    # Newer releases keep most of the converter in a package beside the script.
    code = [converter, *sorted(converter.parent.glob("conversion/*.py"))]
    recipe = {
        "version": _RECIPE_VERSION,
        "source_sha256": fingerprint(source).sha256,
        "tokenizer_sha256": content_hash(
            {file: file_digest(folder / file) for file in repository.small_files()}
        ),
        "converter_sha256": content_hash([file_digest(path) for path in code]),
        "type": kind,
    }

    def build(output: Path, log: Path) -> dict[str, Any]:
        # The converter trusts a model's own code, so it gets a folder that has the data files and no code.
        data = output.with_name("model") / name
        for file in (*repository.small_files(), *repository.weight_files()):
            (data / file).parent.mkdir(parents=True, exist_ok=True)
            (data / file).symlink_to(folder / file)
        output.mkdir()
        target = output / f"{name}-{kind}.gguf"
        command: list[str | Path] = [sys.executable, converter, data, "--outtype", kind, "--outfile", target]
        programs.run_logged(f"Converting {name} to GGUF", command, log)
        return {}

    return inspect_checkpoint(str(cached_build(name, kind, recipe, build)))


def _quantized(source: Checkpoint, kind: str, options: QuantizeOptions) -> Checkpoint:
    name = Path(source.name).stem.removesuffix(f"-{_stored_type(source)}")
    recipe = {
        "version": _RECIPE_VERSION,
        "source_sha256": fingerprint(source).sha256,
        "libraries": {"llama.cpp": programs.version()},
    }
    flags: list[str | Path] = []
    if options.imatrix and kind not in FLOAT_TYPES.values():
        samples = read_samples(options.calibration)
        recipe |= {
            "calibration_sha256": content_hash(samples),
            "calibration_token_limit": options.calibration_tokens,
        }
        flags = ["--imatrix", _importance_matrix(source, name, samples, options.calibration_tokens, recipe)]

    def build(output: Path, log: Path) -> dict[str, Any]:
        output.mkdir()
        command = [
            programs.find_program(programs.QUANTIZE),
            *flags,
            first_file(source),
            output / f"{name}-{kind}.gguf",
        ]
        programs.run_logged(f"Quantizing {name} to {kind}", [*command, kind], log)
        return {}

    return inspect_checkpoint(str(cached_build(name, kind, recipe | {"type": kind}, build)))


def first_file(checkpoint: Checkpoint) -> Path:
    """Return the file to give to llama.cpp, which finds a split model's other files by itself."""
    return download(checkpoint) / checkpoint.repository().weight_files()[0]


def _importance_matrix(
    source: Checkpoint,
    name: str,
    samples: Sequence[Sample],
    tokens: int | None,
    recipe: dict[str, Any],
) -> Path:
    """Return the importance matrix. It is cached apart, since every type of one source shares it."""
    limit = tokens or MOST_TOKENS_BY_DEFAULT
    chunk = min(_CHUNK_TOKENS, source.context_length or _CHUNK_TOKENS, limit)

    def build(output: Path, log: Path) -> dict[str, Any]:
        output.mkdir()
        text = output.with_name("calibration.txt")
        # No token averages 32 characters, and llama-imatrix tokenizes the whole file.
        text.write_text(calibration_text(samples, source.chat_template)[: 32 * limit], encoding="utf-8")
        files: list[str | Path] = [
            "--model",
            first_file(source),
            "--file",
            text,
            "--output",
            output / _IMATRIX_FILE,
        ]
        flags = ["--ctx-size", str(chunk), "--chunks", str(limit // chunk), "--parse-special", "--no-ppl"]
        title = f"Measuring the importance matrix of {name}"
        too_short = f"You need at least {2 * chunk} tokens of calibration text."
        programs.run_logged(title, [programs.find_program(programs.IMATRIX), *files, *flags], log, too_short)
        return {}

    return cached_build(name, "imatrix", recipe, build) / _IMATRIX_FILE
