"""The building blocks of the options: their base class, value types, and part in a run's identity."""

import shlex
from collections.abc import Collection
from enum import Enum, auto
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)
from pydantic.fields import FieldInfo

_COUNT = TypeAdapter[int](PositiveInt)


class Identity(Enum):
    """How an option takes part in a run's identity. Each option of Config declares one in its annotation.

    The identity names the default output folder, and tells whether a folder's run is already finished.
    """

    # The value defines the episodes. A sweep refuses a change before it starts any model.
    FIXED = auto()
    # The value is part of the identity. A resumed run may change it only if its manifest stays the same,
    # or grows by more tasks or trials.
    BY_VALUE = auto()
    # The option points at something, such as weights or tasks. What it points at is part of the identity.
    BY_CONTENT = auto()
    # The option changes how a run goes, but not what it finds.
    NONE = auto()


class NotStored:
    """Marks an option that describes one call of a command, and so is left out of the run's stored config."""


class SetByPlan:
    """Marks a setting that qagent gives an arm.

    It is no option, so it is in no flag and in no config file.
    """


class PerArm:
    """Marks an option that one precision of a config file may set for itself."""


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def leaves(cls) -> dict[str, FieldInfo]:
        """Return every option by its dotted name, such as `vllm.args`."""
        found: dict[str, FieldInfo] = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Options):
                found |= {f"{name}.{key}": leaf for key, leaf in field.default.leaves().items()}
            elif SetByPlan not in field.metadata:
                found[field.alias or name] = field
        return found

    @classmethod
    def names_with(cls, *marks: object) -> set[str]:
        """Return the options and sections whose annotation has one of these marks."""
        return {
            name for name, field in cls.model_fields.items() if any(mark in field.metadata for mark in marks)
        }

    def identity(self, names: Collection[str]) -> dict[str, Any]:
        """Return the values of these options and sections, in the form that is hashed.

        Those at their defaults are left out, so that adding an option changes no run's identity.
        """
        return self.model_dump(mode="json", include=set(names), exclude_defaults=True)


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _comma_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _count(value: object) -> int:
    try:
        return _COUNT.validate_python(value)
    except ValidationError:
        raise ValueError("it must be a whole number greater than 0, or auto") from None


def _limit(value: object) -> int | dict[str, int] | Literal["auto"] | None:
    if _lower(value) == "auto":
        return "auto"
    if isinstance(value, str) and "=" in value:
        value = dict(item.partition("=")[::2] for item in value.split(",") if item.strip())
    if isinstance(value, dict):
        if "auto" in map(_lower, value.values()):
            raise ValueError("auto applies to every suite, so write it alone")
        return {str(suite).strip().lower(): _COUNT.validate_python(number) for suite, number in value.items()}
    return None if value is None else _count(value)


AnyCase = BeforeValidator(_lower)
COMMA_LIST = BeforeValidator(_comma_list)
Names = Annotated[tuple[str, ...], COMMA_LIST]
# Each is a precision's text, or a mapping with its own settings. See plan/entries.py.
PrecisionEntries = Annotated[tuple[str | dict[str, Any], ...], COMMA_LIST]
Concurrency = Annotated[
    int | Literal["auto"] | None,
    BeforeValidator(lambda value: _lower(value) if _lower(value) in ("auto", None) else _count(value)),
]
Switch = Annotated[bool, AnyCase]
AutoSwitch = Annotated[
    bool | None, BeforeValidator(lambda value: None if _lower(value) == "auto" else _lower(value))
]
Limit = Annotated[int | dict[str, int] | Literal["auto"] | None, BeforeValidator(_limit)]
ShellWords = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]
# One text is one wording, since a wording may hold commas.
Wordings = Annotated[
    tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
