"""Turns packed integer weights into the dense ones that they stand for: scale * (value - zero)."""

from collections.abc import Callable

import torch
from torch import Tensor

from qagent_mlflow.precision.stored_format import COMPRESSED_TENSORS, Quantization

Tensors = dict[str, Tensor]

_WORD = 32
# Where AWQ keeps each of eight neighbouring values within a word.
_AWQ_PLACES = (0, 4, 1, 5, 2, 6, 3, 7)


def unpack_layers(tensors: Tensors, stored: Quantization, dtype: torch.dtype) -> None:
    """Replace each layer's packed tensors with its `weight`.

    Tensors that are not understood are left alone.
    """
    marker, unpack = _UNPACKERS[stored.method]
    for prefix in [name.removesuffix(marker) for name in tensors if name.endswith(f".{marker}")]:
        tensors[f"{prefix}weight"] = unpack(tensors, prefix, stored).to(dtype).contiguous()


def _gptq(tensors: Tensors, prefix: str, stored: Quantization) -> Tensor:
    packed, zeros, scales = (tensors.pop(prefix + name) for name in ("qweight", "qzeros", "scales"))
    # From the shapes, because a checkpoint may give some layers another width than its config's.
    bits = _bits(zeros, scales.shape[1])
    if stored.layout == "gptq":
        # The first format stores each zero point less one, subtracted from the whole word at once.
        zeros = zeros + sum(1 << shift for shift in range(0, _WORD, bits))
    values = _fields(packed.T, bits)
    return _dense(values, _fields(zeros, bits).T, scales.T, tensors.pop(f"{prefix}g_idx", None))


def _awq(tensors: Tensors, prefix: str, stored: Quantization) -> Tensor:
    packed, zeros, scales = (tensors.pop(prefix + name) for name in ("qweight", "qzeros", "scales"))
    values, zeros = (
        _fields(words, 4).reshape(len(words), -1, 8)[..., _AWQ_PLACES].flatten(1) for words in (packed, zeros)
    )
    return _dense(values.T, zeros.T, scales.T, None)


def _compressed_tensors(tensors: Tensors, prefix: str, stored: Quantization) -> Tensor:
    scales = _as_rows(tensors.pop(f"{prefix}weight_scale"))
    zeros = tensors.pop(f"{prefix}weight_zero_point", None)
    if f"{prefix}weight_packed" in tensors:
        packed = tensors.pop(f"{prefix}weight_packed")
        outputs, inputs = tensors.pop(f"{prefix}weight_shape").tolist()
        bits = stored.bits or _bits(packed, inputs)
        # Signed values are packed with half of their range added.
        half = 1 << (bits - 1)
        values = _fields(packed, bits)[:, :inputs] - half
        if zeros is not None and zeros.dtype == torch.int32:
            zeros = _fields(zeros.T, bits).T[:outputs] - half
    else:
        values = tensors.pop(f"{prefix}weight")
    zeros = torch.zeros_like(scales) if zeros is None else _as_rows(zeros)
    return _dense(values, zeros, scales, tensors.pop(f"{prefix}weight_g_idx", None))


def _as_rows(tensor: Tensor) -> Tensor:
    """Give a tensor two dimensions. A single value for a whole layer may be stored with fewer."""
    return tensor.reshape(-1, 1) if tensor.dim() < 2 else tensor


def _bits(words: Tensor, values: int) -> int:
    bits = words.shape[1] * _WORD // values
    if bits not in (2, 4, 8):
        raise ValueError(f"a layer has {bits}-bit weights, and only 2, 4 and 8 bits can be unpacked")
    return bits


def _fields(words: Tensor, bits: int) -> Tensor:
    """Split the 32-bit words of each row into their values, lowest bits first."""
    if words.dtype != torch.int32:
        raise ValueError(f"weights are packed in {words.dtype}, and only torch.int32 can be unpacked")
    shifts = torch.arange(0, _WORD, bits, dtype=torch.int32)
    return ((words.unsqueeze(-1) >> shifts) & ((1 << bits) - 1)).flatten(1)


def _dense(values: Tensor, zeros: Tensor, scales: Tensor, groups: Tensor | None) -> Tensor:
    """Compute dense weights.

    `values` is outputs by inputs, and `zeros` and `scales` are outputs by groups.
    """
    inputs, count = values.shape[1], scales.shape[1]
    if groups is None:
        if inputs % count:
            raise ValueError(f"{count} groups do not divide a layer's {inputs} inputs")
        groups = torch.arange(inputs) // (inputs // count)
    groups = groups.long()
    return (values.float() - zeros.float()[:, groups]) * scales.float()[:, groups]


_UNPACKERS: dict[str, tuple[str, Callable[[Tensors, str, Quantization], Tensor]]] = {
    "gptq": ("qweight", _gptq),
    "awq": ("qweight", _awq),
    COMPRESSED_TENSORS: ("weight_scale", _compressed_tensors),
}
