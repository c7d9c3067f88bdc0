"""A precision as the user writes it: `gptq4`, `q8_0-kvq4_0`, `label=CHECKPOINT` or `label=URL`."""

import difflib
import re
from dataclasses import dataclass

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import FLOAT_DTYPES, PrecisionSpec
from qagent_mlflow.precision.gguf.names import GGUF_TYPES, is_gguf

NAMES = ("bf16", "fp16", "fp32", "fp8", "nvfp4", "mxfp4", "gptq8", "gptq4", "awq4", "rtn8", "rtn4")
INTEGER_METHODS = ("gptq", "awq", "rtn")

_SPELLED_OUT = {dtype: name for name, dtype in FLOAT_DTYPES.items()} | {
    "int8": "rtn8",
    "int4": "gptq4",
    "f16": "fp16",
    "f32": "fp32",
    "q8": "q8_0",
    "q4": "q4_k_m",
}
_SAFE_LABEL = re.compile(r"[a-z0-9]([a-z0-9_.-]{0,62}[a-z0-9])?")
_GROUP_CLAIM = re.compile(r"[-_.]g([1-9][0-9]*)(?:[-_.]|$)")
_BUILT_WITH_GROUP = re.compile(r"(gptq[48]|awq4|rtn[48])-g[1-9][0-9]*")
_KV_SUFFIX = re.compile(
    r"(.+)-kv((?:b?f|b?float|(?:nv|mx)?fp|int|i?q)[0-9]\w*|(?:turboquant|ultraquant|octave)_\w+)"
)
_BARE_HOST = re.compile(r"[\w.-]+:[0-9]+(/|$)")


@dataclass(frozen=True)
class Precision:
    """A parsed precision. `method`, `bits` and `dtype` are what its checkpoint must match, if anything."""

    label: str
    method: str | None = None
    bits: int | None = None
    dtype: str | None = None
    source: str | None = None
    url: str | None = None
    # For a config's mapping, which has a label of its own: its precision's name, such as `gptq4-g32`.
    mapped_name: str | None = None

    @property
    def name(self) -> str:
        """The text that says what the weights are. It is the label, unless a config's mapping gave both."""
        return self.mapped_name or self.label

    @property
    def weights_name(self) -> str:
        """The name without its suffix for the KV cache."""
        return _without_kv_suffix(self.name)

    @property
    def is_made_from_model(self) -> bool:
        """Whether its checkpoint is quantized from --model before the run, by gptqmodel or llama-quantize."""
        return self.method in (*INTEGER_METHODS, "gguf") and self.source is None and self.url is None

    @property
    def kv_cache(self) -> str | None:
        """The KV cache's type that the name asks for, such as fp8 for `bf16-kvfp8`."""
        suffix = _KV_SUFFIX.fullmatch(self.name)
        return suffix[2] if suffix else None

    @property
    def group_size(self) -> int | None:
        """The group size that the label asks for, such as 64 for `awq4-g64`."""
        claim = _GROUP_CLAIM.search(self.name) if self.method in INTEGER_METHODS else None
        return int(claim[1]) if claim else None

    @property
    def spec(self) -> PrecisionSpec:
        """The precision in the form that the manifest stores."""
        return PrecisionSpec.of_label(self.name)

    @property
    def needs_quantizing(self) -> bool:
        """Whether gptqmodel has to make this precision's checkpoint."""
        return self.method in INTEGER_METHODS and self.source is None and self.url is None

    @property
    def definition(self) -> str:
        """The name and what it points at, such as `awq4=ORG/MODEL`."""
        target = self.source or self.url
        return f"{self.name}={target}" if target else self.name

    def __str__(self) -> str:
        """Return the value of --precision that picks it. A config's mapping is picked by its label."""
        return self.label if self.mapped_name else self.definition


def parse_precision(text: str) -> Precision:
    label, equals, target = (part.strip() for part in text.partition("="))
    label = label.lower()
    if not equals:
        if not is_built_in(label):
            raise InputError(_unknown(text.strip()))
        return Precision(label, *_claim(label))
    check_label(label)
    if not target:
        raise InputError(f"Nothing follows '{label}='. Add a hub id, a folder or a URL.")
    if target.lower().startswith(("http://", "https://")):
        return Precision(label, *_claim(label), url=target)
    if "://" in target or _BARE_HOST.match(target):
        raise InputError(
            f"{label}={redact(target)} is neither a checkpoint nor an endpoint. "
            "Give a hub id, a folder, or a URL such as http://localhost:8000/v1."
        )
    source = absolute_if_local(target)
    if PrecisionSpec.of_label(label).gguf_type and not is_gguf(source):
        # Models that were trained for a GGUF type are also published in Hugging Face's format.
        return Precision(label, source=source)
    return Precision(label, *_claim(label), source=source)


def is_built_in(name: str) -> bool:
    """Return whether the name is a precision that qagent can make from --model."""
    weights = _without_kv_suffix(name)
    is_gguf_type = weights in (*GGUF_TYPES, "q3_k", "q4_k", "q5_k")
    return weights in NAMES or is_gguf_type or bool(_BUILT_WITH_GROUP.fullmatch(weights))


def check_label(label: str) -> None:
    if not _SAFE_LABEL.fullmatch(label) or ".." in label:
        raise InputError(
            f"'{redact(label)}' cannot be a precision's label, because it names a folder and an MLflow run. "
            "Use up to 64 letters, digits, '-', '_' and '.', with a letter or digit at each end."
        )


def distinct(precisions: list[Precision]) -> list[Precision]:
    """Return the precisions, or raise InputError if two of them have the same label."""
    labels = [precision.label for precision in precisions]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(
                f"The precision {label} is listed more than once. Remove one, or give each its own label, "
                f"as in {label}-b=CHECKPOINT."
            )
    return precisions


def absolute_if_local(name: str) -> str:
    """Return a folder as an absolute path, since each run may have its own working folder.

    A hub id is unchanged.
    """
    path = user_path(name)
    # A GGUF file on the hub has its owner and its repository in front of it.
    is_local_gguf = is_gguf(name) and name.count("/") < 2
    if name.startswith((".", "~")) or path.is_absolute() or path.exists() or is_local_gguf:
        return str(path.resolve() if ".." in path.parts else path.absolute())
    return name


def _without_kv_suffix(name: str) -> str:
    match = _KV_SUFFIX.fullmatch(name)
    return match[1] if match else name


def _claim(label: str) -> tuple[str | None, int | None, str | None]:
    """Return the method, bits and type that a checkpoint is checked against. A free label demands none."""
    spec = PrecisionSpec.of_label(label)
    return spec.method, spec.bits if spec.method else None, spec.dtype


def _unknown(text: str) -> str:
    if "/" in text or is_gguf(text):
        return f"The precision {redact(text)} needs a label in front, as in mine={redact(text)}."
    word = text.lower()
    weights, has_suffix, cache = word.partition("-kv")
    if has_suffix and is_built_in(weights):
        return f"'{cache}' in {text} is not a KV-cache type. Write one as in bf16-kvfp8 or q8_0-kvq4_0."
    near = difflib.get_close_matches(weights, (*NAMES, *GGUF_TYPES), n=1)
    close = _SPELLED_OUT.get(weights) or next(iter(near), None)
    guess = f" Did you mean {close}?" if close else ""
    return (
        f"Unknown precision '{text}'.{guess} Choose one of {', '.join(NAMES)}, or a GGUF type such as q8_0, "
        "q6_k, q5_k_m, q4_k_m or q4_0. For a checkpoint that exists already, write label=CHECKPOINT, and "
        "for a model that is already served, label=URL."
    )
