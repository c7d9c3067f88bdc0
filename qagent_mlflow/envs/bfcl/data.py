"""Reads BFCL's tasks and tools from its wheel."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.progress import PROMPT_GROUP
from qagent_mlflow.agent.protocols import Task, Tool
from qagent_mlflow.envs.bfcl.sets import task_labels

# The file that describes the tools of each of BFCL's classes.
TOOL_FILES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}
_JSON_TYPES = {"dict": "object", "float": "number"}


@cache
def read_tasks(wheel: Path, set_name: str) -> list[Task]:
    """Return one set's tasks, in the order of their scenarios."""
    file = f"BFCL_v4_multi_turn_{set_name}.json"
    solutions = {row["id"]: row["ground_truth"] for row in _rows(wheel, f"possible_answer/{file}")}
    return [to_task(row, solutions[row["id"]]) for row in _rows(wheel, file)]


@cache
def read_tools(wheel: Path, class_name: str) -> tuple[Tool, ...]:
    rows = _rows(wheel, f"multi_turn_func_doc/{TOOL_FILES[class_name]}.json")
    return tuple(Tool(row["name"], row["description"], _json_schema(row["parameters"])) for row in rows)


def to_task(row: Mapping[str, Any], solution: Sequence[Sequence[str]]) -> Task:
    """Convert a task as BFCL's data has it, or as its score files repeat it."""
    content: dict[str, Any] = {
        # The user's message in each turn. It is None in the turn that only adds the withheld tools.
        "requests": [turn[0]["content"] if turn else None for turn in row["question"]],
        # The names of the withheld tools, by the turn that adds them.
        "withheld": {
            turn: [tool if isinstance(tool, str) else tool["name"] for tool in tools]
            for turn, tools in row.get("missed_function", {}).items()
        },
        "entry": {key: row[key] for key in ("id", "involved_classes", "initial_config")},
        "solution": solution,
    }
    labels = task_labels(row["id"]) | {PROMPT_GROUP: "+".join(row["involved_classes"])}
    return Task(row["id"], content["requests"][0], content, labels)


def _json_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Convert BFCL's description of a value, which has Python's names for some types."""
    converted = {**schema, "type": _JSON_TYPES.get(schema["type"], schema["type"])}
    if "properties" in schema:
        converted["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    return converted


def _rows(wheel: Path, name: str) -> list[Any]:
    with zipfile.ZipFile(wheel) as archive:
        return [json.loads(line) for line in archive.read(f"bfcl_eval/data/{name}").splitlines() if line]
