"""Finds the channel of a failed call from its error text, which is all that tau's environments report."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from qagent_mlflow.episode import Channel


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]
    channel: Channel
    # Whether a match makes an error of a result that does not look like one.
    any_result: bool = False


def _any_of(channel: Channel, *patterns: str) -> Rule:
    return Rule(re.compile("|".join(patterns), re.IGNORECASE), channel)


_ERROR = re.compile(r"\s*(Error\b|Unknown action\b)")
_PREFIX = re.compile(r"\s*(Error\b:?\s*)?")
# The first match decides. Texts quote the model's own values, so the most exact forms come first.
_TAU_RULES = (
    _any_of(
        Channel.UNKNOWN_TOOL,
        r"^Tool '(?s:.*)' not found",
        r"^Unknown (action|(agent |discoverable )?tool)\b",
    ),
    _any_of(Channel.MALFORMED_CALL, r"^Invalid JSON in arguments"),
    # Python's and pydantic's complaints about what a tool was given.
    _any_of(
        Channel.BAD_ARGUMENTS,
        r"missing \d+ required .{0,20}argument|unexpected keyword argument|multiple values for",
        r"argument after \*\* must be|unhashable type|not supported between instances|unsupported operand",
        r"validation errors? for|object (is not|has no)|indices must be|can only concatenate|can't multiply",
        r"is not iterable|could not convert|invalid literal|argument must be|does not match format",
        r"invalid (syntax|characters|isoformat|arguments)|division by zero|was never closed|^unmatched '",
        r"^(missing required|unexpected) parameter|index out of range|leading zeros in",
        # A KeyError: a nested object lacks a field.
        r"^'\w+'$",
    ),
    _any_of(Channel.ENTITY_NOT_FOUND, r"\bnot found\b|^Unknown ID format|^Could not find|does not exist"),
    _any_of(
        Channel.BAD_ARGUMENTS,
        r"must be (an? )?(positive )?(numbers?|integer|whole number)|must be exactly \d+ digits",
        r"^Invalid (?!reason\b).{0,200}Must be|^Unknown credit card type|\bis required\b",
    ),
    _any_of(
        Channel.RULE_VIOLATION,
        r"\b(cannot|must|should|already|insufficient|exceeds|unable to be|no longer|not allowed)\b",
        r"\bnot (enough|available|met|active|overdue|higher|in good standing|an? \w+ (account|deposit))\b",
        r"\bdoes not (add up|match|belong|have)\b|\bhas not been (unlocked|given)\b|\bcan only be\b",
        r"^(Invalid reason|Too many (certificates|reservations)|Wrong activation tool|BANK_INITIATED_ALERT)",
        r"verification failed|from a third-party ATM",
    ),
)


def is_error(text: str, rules: Sequence[Rule] = ()) -> bool:
    """Return whether a tool's result is a failure, for results that carry no flag."""
    return bool(_ERROR.match(text)) or any(rule.any_result and rule.pattern.search(text) for rule in rules)


def classify(
    text: str, *, tool: str | None, user_tools: Collection[str], rules: Sequence[Rule] = ()
) -> Channel:
    """Return the channel of an agent's call to `tool` that failed with `text`.

    `rules` come before tau's own.
    """
    channel = _first(rules, text) or _first(_TAU_RULES, _PREFIX.sub("", text, 1).rstrip()) or Channel.OTHER
    # tau answers both with the same words.
    return Channel.WRONG_SIDE_TOOL if channel is Channel.UNKNOWN_TOOL and tool in user_tools else channel


def _first(rules: Sequence[Rule], text: str) -> Channel | None:
    return next((rule.channel for rule in rules if rule.pattern.search(text)), None)
