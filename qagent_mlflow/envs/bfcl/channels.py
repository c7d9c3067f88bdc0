"""Finds the channel of a failed BFCL call from its result, for played and for imported episodes alike."""

import builtins
import re
from collections.abc import Sequence

from qagent_mlflow.analysis.error_text import Rule, classify, is_error
from qagent_mlflow.episode import Channel

# An exception, or what a tool returns for a failure: {"error": ...}, also after a status or inside a list.
_FAILURE = re.compile(r"""\[?['"]?Error\b|\[?\{(?:['"]\w+['"]: \w+, )?['"]error['"]: """)
# The first match decides, and tau's rules follow these. Texts quote the model's own values.
_RULES = tuple(
    Rule(re.compile(pattern, re.IGNORECASE), channel)
    for channel, pattern in (
        (Channel.BAD_ARGUMENTS, r"^Error during execution: the call .*, and was stopped\.$"),
        # BFCL's own runner writes the arguments as Python, which fails if a key is no name.
        (Channel.BAD_ARGUMENTS, r"\(<string>, line \d+\)$"),
        (
            Channel.RULE_VIOLATION,
            r"not authenticated|No user is currently logged in|Token (expired|not init)",
        ),
        (
            Channel.ENTITY_NOT_FOUND,
            r"No such (file|directory)|card not registered|No available (route|exchange)|.error.: 404"
            r"|Invalid (access token|stock symbol|\w+ airport code)",
        ),
        (
            Channel.BAD_ARGUMENTS,
            r"Invalid (character|mode|\w+ mode|speed|priority|travel class|date format|fields for)"
            r"|Unsupported path|path not allowed|is not supported|must be (between|positive|numbers|a number)"
            r"|cannot be (negative|zero)|Cannot (calculate|find m\w+um|divide)|Exceeds the limit \(\d",
        ),
        (
            Channel.RULE_VIOLATION,
            r"File exists|(Is|Not) a directory|Directory not empty|Market is closed|Fuel tank is empty"
            r"|Exceeded budget|less than budget|needs to be pressed|Start the engine before",
        ),
    )
)


def channel_of(name: str, result: str, rules: Sequence[Rule] = ()) -> Channel | None:
    """Return None for a call that worked. The user's `rules` come first."""
    if not (_FAILURE.match(result) or is_error(result, rules)):
        return None
    # BFCL's own runner evaluates the name, so it may run one of Python's functions or fail on its syntax.
    is_no_tool = not name.isidentifier() or hasattr(builtins, name)
    if is_no_tool or result == f"Error during execution: name {name!r} is not defined":
        return Channel.UNKNOWN_TOOL
    return classify(result, tool=name, user_tools=(), rules=(*rules, *_RULES))
