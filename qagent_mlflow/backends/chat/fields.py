"""A request's optional fields, such as `tool_choice`, and which of them a back end leaves without effect."""

from collections.abc import Collection

from qagent_mlflow.agent.protocols import Request

# `strict` is a key of each tool, and is reported by this name among the request's fields.
STRICT = "strict"
TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")
# These values ask for what every back end does anyway.
_DEFAULTS = {
    "stream": False,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "response_format": {"type": "text"},
    "n": 1,
}


def asking_fields(request: Request) -> list[str]:
    """Return the fields that ask for something other than the default."""
    asking = [name for name, value in request.fields.items() if value not in (None, _DEFAULTS.get(name))]
    if any(tool.strict for tool in request.tools):
        asking.append(STRICT)
    return asking


def ignored_fields(request: Request, honoured: Collection[str]) -> tuple[str, ...]:
    """Return the fields that ask for something and are not among the `honoured` ones."""
    return tuple(sorted(name for name in asking_fields(request) if name not in honoured))
