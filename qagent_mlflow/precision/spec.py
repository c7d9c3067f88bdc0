"""A precision as the user writes it: `gptq4`, `label=CHECKPOINT` or `label=URL`."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import FLOAT_DTYPES, PrecisionSpec

NAMES = ("bf16", "fp16", "fp32", "fp8", "gptq8", "gptq4", "awq4", "rtn8", "rtn4")
INTEGER_METHODS = ("gptq", "awq", "rtn")

_SPELLED_OUT = {dtype: name for name, dtype in FLOAT_DTYPES.items()} | {"int8": "rtn8", "int4": "gptq4"}
_SAFE_LABEL = re.compile(r"[a-z0-9]([a-z0-9_.-]{0,62}[a-z0-9])?")
_GROUP_CLAIM = re.compile(r"[-_.]g([1-9][0-9]*)(?:[-_.]|$)")
_BUILT_WITH_GROUP = re.compile(r"(gptq[48]|awq4|rtn[48])-g[1-9][0-9]*")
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

    @property
    def group_size(self) -> int | None:
        """The group size that the label asks for, such as 64 for `awq4-g64`."""
        claim = _GROUP_CLAIM.search(self.label) if self.method in INTEGER_METHODS else None
        return int(claim[1]) if claim else None

    @property
    def spec(self) -> PrecisionSpec:
        """The precision in the form that the manifest stores."""
        return PrecisionSpec.of_label(self.label)

    @property
    def needs_quantizing(self) -> bool:
        """Whether qagent has to make this precision's checkpoint."""
        return self.method in INTEGER_METHODS and self.source is None and self.url is None

    def __str__(self) -> str:
        target = self.source or self.url
        return f"{self.label}={target}" if target else self.label


def parse_precision(text: str) -> Precision:
    label, equals, target = (part.strip() for part in text.partition("="))
    label = label.lower()
    if not equals:
        if label not in NAMES and not _BUILT_WITH_GROUP.fullmatch(label):
            raise InputError(_unknown(text.strip()))
        return Precision(label, *_claim(label))
    if not _SAFE_LABEL.fullmatch(label) or ".." in label:
        raise InputError(
            f"'{redact(label)}' cannot be a precision's label, because it names a folder and an MLflow run. "
            "Use up to 64 letters, digits, '-', '_' and '.', with a letter or digit at each end."
        )
    if not target:
        raise InputError(f"Nothing follows '{label}='. Add a hub id, a folder or a URL.")
    if target.lower().startswith(("http://", "https://")):
        return Precision(label, *_claim(label), url=target)
    if "://" in target or _BARE_HOST.match(target):
        raise InputError(
            f"{label}={redact(target)} is neither a checkpoint nor an endpoint. "
            "Give a hub id, a folder, or a URL such as http://localhost:8000/v1."
        )
    return Precision(label, *_claim(label), source=absolute_if_local(target))


def parse_precisions(texts: Sequence[str]) -> list[Precision]:
    precisions = [parse_precision(text) for text in texts]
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
    if name.startswith((".", "~")) or path.is_absolute() or path.exists():
        return str(path.resolve() if ".." in path.parts else path.absolute())
    return name


def _claim(label: str) -> tuple[str | None, int | None, str | None]:
    """Return the method, bits and type that a checkpoint is checked against. A free label demands none."""
    spec = PrecisionSpec.of_label(label)
    return spec.method, spec.bits if spec.method else None, spec.dtype


def _unknown(text: str) -> str:
    if "/" in text:
        return f"The precision {redact(text)} needs a label in front, as in mine={redact(text)}."
    word = text.lower()
    close = _SPELLED_OUT.get(word) or next(iter(difflib.get_close_matches(word, NAMES, n=1)), None)
    guess = f" Did you mean {close}?" if close else ""
    return (
        f"Unknown precision '{text}'.{guess} The precisions are {', '.join(NAMES)}; "
        "or label=CHECKPOINT for one that exists already; or label=URL for one that is already served."
    )
