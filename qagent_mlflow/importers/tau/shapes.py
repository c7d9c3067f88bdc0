"""The parts that both of tau's formats have, and how a part that does not fit is reported."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import JsonRow

T = TypeVar("T")


def plain_number(value: object) -> object:
    """Give 5 and 5.0 one form, since jq and pandas turn one into the other without changing the task."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else []
    if parts and all(isinstance(part, dict) and part.get("type") == "text" for part in parts):
        return "".join(str(part.get("text", "")) for part in parts)
    return json.dumps(content)


Text = Annotated[str, BeforeValidator(_text)]
TaskId = Annotated[str, BeforeValidator(plain_number)]
# tau writes null for what it does not have.
Items = Annotated[list[T], BeforeValidator(lambda value: [] if value is None else value)]
Fields = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Reward = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


def at(*paths: str, default: object = None) -> Any:
    """Return a field that is read from the first of these dotted paths that exists."""
    steps = ([int(step) if step.isdigit() else step for step in path.split(".")] for path in paths)
    return Field(default, validation_alias=AliasChoices(*(AliasPath(str(s[0]), *s[1:]) for s in steps)))


class Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Call(Shape):
    """A tool call, in tau2's own form or in OpenAI's."""

    id: str | None = None
    name: str | None = at("name", "function.name")
    arguments: Any = at("arguments", "function.arguments")


class Turn(Shape):
    role: str = Field(pattern="^(system|user|assistant|tool)$")
    content: Text = ""
    reasoning: Text = at("reasoning_content", "reasoning", "raw_data.message.reasoning_content", default="")
    tool_calls: Items[Call] = []
    finish_reason: str | None = at("raw_data.finish_reason", "raw_data.choices.0.finish_reason")
    prompt_tokens: Count | None = at("usage.prompt_tokens")
    completion_tokens: Count | None = at("usage.completion_tokens")
    # The rest is for tool results.
    call_id: str | None = at("tool_call_id", "id")
    name: str | None = None
    requestor: str | None = None
    error: bool | None = None
    tool_messages: Items["Turn"] = []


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


class GoldAction(Shape):
    """One action of a task's reference solution."""

    name: str | None = None
    arguments: Fields = at("arguments", "kwargs", default={})
    requestor: str | None = None
