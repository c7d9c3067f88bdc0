"""The fields that OJBench's prompt file shares with the response and result files made from it."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from qagent_mlflow.envs.ojbench.entry import Entry, Language, task_id
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import JsonRow, json_rows
from qagent_mlflow.io.text import read_text
from qagent_mlflow.judge.formats.folder import refuse_lfs_pointer

PROMPTS = "prompts/full.jsonl"
SOURCES = ("NOI", "ICPC")

_LANGUAGE_NAMES = {"c++": "cpp", "py": "python", "python3": "python"}


def language_name(value: object) -> str:
    name = str(value).strip().lower()
    return _LANGUAGE_NAMES.get(name, name)


def _id(value: object) -> object:
    # A table library turns a column of whole numbers into floats if one is missing.
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return task_id(str(int(value)))
    return task_id(value.strip()) if isinstance(value, str) else value


def _either(*names: str) -> AliasChoices:
    """Look for a field under these names, and also under a nested `problem`, as OJBench's judge does."""
    return AliasChoices(*names, *(AliasPath("problem", name) for name in names))


class ProblemRow(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: Annotated[str, BeforeValidator(_id)] = Field(validation_alias=_either("id"), min_length=1)
    language: Annotated[Language, BeforeValidator(language_name)] = Field(
        validation_alias=_either("language", "lang")
    )
    prompt: str | None = Field(None, validation_alias=_either("prompt"))
    difficulty: Annotated[str, AfterValidator(lambda text: text.strip().lower())] | None = Field(
        None, validation_alias=_either("difficulty")
    )
    source: Annotated[str, AfterValidator(lambda text: text.strip().upper())] | None = Field(
        None, validation_alias=_either("dataset")
    )


R = TypeVar("R", bound=ProblemRow)


def parse_row(kind: type[R], row: JsonRow) -> R:
    try:
        return kind.model_validate(row.value)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{first['loc'][0]}: {first['msg']}" if first["loc"] else "it is not a JSON object"
        raise InputError(f"{row.where} is not an OJBench row: {fault}. Correct or remove it.") from None


def read_prompts(root: Path, language: Language) -> list[Entry]:
    path = root / PROMPTS
    text = read_text(path, "prompt file")
    refuse_lfs_pointer(text[:100].encode(), str(path))
    entries: dict[str, Entry] = {}
    for row in json_rows(text, path):
        fields = parse_row(ProblemRow, row)
        fix = "Correct the row, or download the file again."
        if not fields.prompt or not fields.prompt.strip():
            raise InputError(f"{row.where} has no prompt. {fix}")
        if fields.source not in SOURCES:
            raise InputError(f"{row.where} has the dataset {fields.source}, not NOI or ICPC. {fix}")
        if fields.id.startswith(".") or set(fields.id) & set("/\\\0"):
            raise InputError(f"{row.where} has the id {fields.id!r}, which is not a folder's name. {fix}")
        if fields.language != language:
            continue
        if fields.id in entries:
            raise InputError(f"{row.where} repeats the {language} prompt of {fields.id}. {fix}")
        folder = root / fields.source / fields.id
        entries[fields.id] = Entry(fields.id, fields.prompt, fields.difficulty or None, fields.source, folder)
    return list(entries.values())
