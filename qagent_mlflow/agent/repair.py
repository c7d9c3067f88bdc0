"""The repair prompts. Each is a short instruction aimed at one error channel."""

from collections.abc import Sequence

from qagent_mlflow.episode import Channel
from qagent_mlflow.errors import InputError

AUTO = "auto"
PROMPTS = {
    Channel.MALFORMED_CALL: (
        "Write each tool call in exactly the required format, with valid JSON: close every quote and brace, "
        "escape quotes and line breaks inside strings, and never put a call in a code block."
    ),
    Channel.UNKNOWN_TOOL: (
        "Call only the tools that you were given, with their names spelled exactly. "
        "Before each call, check that the name is on your list. Never invent a tool."
    ),
    Channel.WRONG_SIDE_TOOL: (
        "Some actions can only be done by the customer, on their own device. They are not your tools, even "
        "where your instructions name them. Ask the customer to do them, in a plain message."
    ),
    Channel.BAD_ARGUMENTS: (
        "Before each tool call, check its arguments against the tool's definition: give every required "
        "argument, with its exact name and type, and no others."
    ),
    Channel.ENTITY_NOT_FOUND: (
        "Never guess an id or a name. Copy it exactly from the customer's message or from a tool's result. "
        "If you do not have it yet, look it up or ask for it."
    ),
    Channel.RULE_VIOLATION: (
        "Before you act, check the current status and the rules to see that the action is allowed. "
        "If a tool refuses, do not try the same call again."
    ),
    Channel.OTHER: "If a tool call fails, read its error and change the call. Never repeat it unchanged.",
}


def is_automatic(choices: Sequence[str]) -> bool:
    return bool(automatic_suites(choices))


def automatic_suites(choices: Sequence[str]) -> set[str]:
    """Return the suites of `SUITE=auto`, with "" for all of them. Empty unless every choice is automatic."""
    pairs = [[part.strip() for part in choice.lower().rpartition("=")] for choice in choices]
    return {suite for suite, _, _ in pairs} if all(name == AUTO for _, _, name in pairs) else set()


def repair_channel(choices: Sequence[str], suite: str) -> Channel | None:
    """Return the channel to repair in a suite. Each choice is CHANNEL, for every suite, or SUITE=CHANNEL."""
    return next((channel for name in (suite, "") if (channel := parse_repairs(choices).get(name))), None)


def parse_repairs(choices: Sequence[str]) -> dict[str, Channel]:
    """Return the channel to repair in each suite. The key "" stands for all the other suites."""
    parsed: dict[str, Channel] = {}
    for choice in choices:
        suite, _, name = (part.strip() for part in choice.lower().rpartition("="))
        if name == AUTO:
            raise InputError(
                "--repair auto compares precisions, so it works only in a sweep, and not together with "
                "named channels. Use it alone in `qagent sweep`, or name the channel to repair."
            )
        if name not in PROMPTS:
            raise InputError(f"There is no repair for {name!r}. Choose from {', '.join(PROMPTS)}.")
        if parsed.setdefault(suite, Channel(name)) != name:
            raise InputError(
                "--repair takes one channel for each suite. To give suites different channels, write "
                "SUITE=CHANNEL."
            )
    return parsed
