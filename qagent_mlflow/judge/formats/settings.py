"""Checks the values in a problem's YAML. Unknown keys are ignored, as the formats' own judges do."""

import difflib
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from qagent_mlflow.errors import InputError

# Two letters swapped in "checker" score just above this. The formats' other keys score below it, or
# differ in the first letter, as input_validator_flags does from output_validator_flags.
_SLIP = 0.85


def _words(value: object) -> object:
    return value.split() if isinstance(value, str) else value


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: object) -> object:
        """Drop keys that were left blank, and read a hyphen as an underscore, as DMOJ does."""
        if not isinstance(data, dict):
            return data
        tidy = {str(key).replace("-", "_"): value for key, value in data.items() if value is not None}
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in sorted(filter(str.isidentifier, tidy.keys() - set(known))):
            # Were a slip ignored, the problem would be judged without its checker or its tolerance.
            alike = [name for name in known if name[0] == key[:1].lower()]
            if meant := difflib.get_close_matches(key.lower(), alike, 1, _SLIP):
                raise ValueError(f"the key {key!r} looks like a slip for {meant[0]!r}")
        return tidy


S = TypeVar("S", bound=Settings)


def parse(kind: type[S], data: object, file: Path, under: str = "") -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (under, *first["loc"]) if part != "")
        reason = "Input should be a mapping" if first["type"] == "model_type" else first["msg"]
        where = f"{file}, at {key}" if key else file
        raise InputError(f"In {where}: {reason.removeprefix('Value error, ')}. Correct it.") from None
