"""Reads the parts of others' JSON into typed records, and reports a part that does not fit."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import JsonRow

_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort")

T = TypeVar("T")


def plain_number(value: object) -> object:
    """Give 5 and 5.0 one form, since jq and pandas turn one into the other without changing the task."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Many tools write null for what they do not have.
Items = Annotated[list[T], BeforeValidator(lambda value: [] if value is None else value)]
Fields = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


def at(*paths: str, default: object = None) -> Any:
    """Return a field that is read from the first of these dotted paths that exists."""
    return Field(default, validation_alias=AliasChoices(*map(_alias_path, paths)))


def _alias_path(path: str) -> AliasPath:
    key, *steps = path.split(".")
    return AliasPath(key, *(int(step) if step.isdigit() else step for step in steps))


class Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


S = TypeVar("S", bound=Shape)


def parse(kind: type[S], row: JsonRow, noun: str) -> S:
    try:
        return kind.model_validate(row.value)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        reason = "it is not a JSON object" if first["type"] == "model_type" else first["msg"]
        fault = f"{place[1:]}: {reason}" if place else reason
        raise InputError(f"{row.where} is not {noun}: {fault}. Correct it, or get the file again.") from None


def stated_sampling(arguments: Mapping[str, Any]) -> str:
    """Describe a model's sampling. Its other arguments, such as an address, may differ between fair runs."""
    given = (f"{key}={plain_number(arguments[key])}" for key in _SAMPLING if key in arguments)
    return ", ".join(given) or "the model's defaults"
