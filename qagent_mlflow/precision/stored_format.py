"""What a checkpoint's config says about how its weights are stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

COMPRESSED_TENSORS = "compressed-tensors"
GGUF = "gguf"

_FP8_METHODS = ("fp8", "fbgemm_fp8")
_METHOD_ALIASES = {"gptq_marlin": "gptq", "awq_marlin": "awq", "compressed_tensors": COMPRESSED_TENSORS}


@dataclass(frozen=True)
class Quantization:
    """How quantized weights are stored.

    `method` is the config's `quant_method`, which names a storage format.
    """

    method: str
    # None where the config states no width, or several.
    bits: int | None
    # None for one scale per channel or per tensor.
    group_size: int | None
    # Weights are small floats (fp8, fp4) and not integers.
    floating: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def algorithm(self) -> str:
        """The algorithm that chose the weights.

        gptqmodel stores RTN in GPTQ's format, and says so only in notes.
        """
        notes = self.settings.get("meta")
        rounded = self.method in ("gptq", "awq") and isinstance(notes, Mapping) and "weight_only" in notes
        return "rtn" if rounded else self.method

    @property
    def layout(self) -> str:
        """How the tensors are packed. Each tool has its own key for it."""
        keys = ("version", "format") if self.method == "awq" else ("checkpoint_format", "format")
        usual = "gemm" if self.method == "awq" else self.method
        return str(next(filter(None, map(self.settings.get, keys)), usual)).lower()

    def summary(self) -> dict[str, Any]:
        details = self.settings if self.method == GGUF else {}
        return {"method": self.algorithm, "bits": self.bits, "group_size": self.group_size, **details}

    @property
    def float_format(self) -> str | None:
        """fp8, nvfp4 or mxfp4, if the weights are small floats of one of those formats."""
        if not self.floating or self.bits not in (4, 8):
            return None
        # NVFP4 has a scale for each 16 weights, and MXFP4 for each 32.
        return "fp8" if self.bits == 8 else "nvfp4" if self.group_size == 16 else "mxfp4"

    def __str__(self) -> str:
        if self.method == GGUF:
            return f"GGUF {self.settings['type']}"
        width = f"{self.bits}-bit {'floating-point ' if self.floating else ''}" if self.bits else ""
        groups = f" with group size {self.group_size}" if self.group_size else ""
        return f"{width}{self.algorithm}{groups}"


def read_quantization(settings: Mapping[str, Any]) -> Quantization | None:
    """Read a `quantization_config`. Return None if it leaves the weights unquantized."""
    method = str(settings.get("quant_method") or settings.get("method") or "unknown").lower()
    method = _METHOD_ALIASES.get(method, method)
    if method == COMPRESSED_TENSORS:
        return _compressed_tensors(settings)
    if method in _FP8_METHODS or str(settings.get("quant_algo")).upper() == "FP8":
        return Quantization(method, 8, None, floating=True, settings=settings)
    if fp4 := re.search("(nv|mx)fp4", f"{method} {settings.get('quant_algo')}".lower()):
        return Quantization(method, 4, 16 if fp4[1] == "nv" else 32, floating=True, settings=settings)
    bits = _positive(settings.get("bits") or settings.get("w_bit"))
    if method == "bitsandbytes":
        bits = 4 if settings.get("load_in_4bit") else 8
    group_size = _positive(settings.get("group_size") or settings.get("q_group_size"))
    return Quantization(method, bits, group_size, floating="fp4" in method, settings=settings)


def _compressed_tensors(settings: Mapping[str, Any]) -> Quantization | None:
    groups = settings.get("config_groups") or {}
    weights = [group.get("weights") for group in groups.values() if isinstance(group, Mapping)]
    schemes = [scheme for scheme in weights if isinstance(scheme, Mapping)]
    if not groups and not settings.get("kv_cache_scheme"):
        return None

    def agreed(key: str) -> object:
        values = {scheme.get(key) for scheme in schemes}
        return values.pop() if len(values) == 1 else None

    bits, group_size = _positive(agreed("num_bits")), _positive(agreed("group_size"))
    return Quantization(COMPRESSED_TENSORS, bits, group_size, agreed("type") == "float", settings)


def _positive(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and value > 0 else None
