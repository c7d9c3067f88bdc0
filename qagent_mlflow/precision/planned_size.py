"""The size that a precision's weights will have, before they are made."""

import re
from dataclasses import dataclass

from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision import sizes
from qagent_mlflow.precision.blocks import HIGH_BITS
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.gguf import programs
from qagent_mlflow.precision.gguf_build import first_file
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.spec import Precision

_DRY_RUN = re.compile(r"quant size *= *([\d.]+) MiB \(([\d.]+) BPW\)")
_SCALE_BITS = 16


@dataclass(frozen=True)
class Size:
    # The mean over the quantized weights. A GGUF file's includes its scales, as llama.cpp counts it.
    bits: float | None
    # Of the weights' files.
    bytes: int | None


def planned_size(
    source: Checkpoint, precision: Precision, options: QuantizeOptions, high_share: float = 0
) -> Size:
    """`high_share` is the share of the weights that will keep 8 bits."""
    stored = source.quantization
    if source.gguf and (stored or not precision.spec.gguf_type):
        return Size(source.gguf.bits_per_weight, source.gguf.tensor_bytes)
    if stored:
        return Size(stored.bits, sizes.stored_bytes(source))
    if kind := precision.spec.gguf_type:
        # A model that is not converted yet gives only a lower bound.
        least = Size(precision.bits, sizes.parameter_count(source) * (precision.bits or 0) // 8)
        return _gguf_size(source, kind) if source.gguf else least
    if not (precision.needs_quantizing and precision.bits):
        return Size(precision.bits, sizes.packed_bytes(source, precision, precision.dtype))
    bits = precision.bits + high_share * (HIGH_BITS - precision.bits)
    group_size = choose_group_size(source, precision.group_size or options.group_size)
    return Size(bits, sizes.bytes_at(source, bits + (_SCALE_BITS + bits) / group_size))


def _gguf_size(source: Checkpoint, kind: str) -> Size:
    """Ask llama-quantize, since a type's name is not its size: tensors of odd widths get wider types."""
    done = programs.run([programs.find_program(programs.QUANTIZE), "--dry-run", first_file(source), kind])
    if not (found := _DRY_RUN.search(done.stdout)):
        cause = programs.first_error(done.stdout.splitlines()) or "it printed no size"
        raise InputError(
            f"`llama-quantize --dry-run` cannot tell the size of {kind}: {cause}. Install a newer llama.cpp."
        )
    return Size(float(found[2]), int(float(found[1]) * 2**20))
