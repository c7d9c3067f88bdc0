"""The measures of one replayed conversation. Each share is over its decisions."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from qagent_mlflow.episode import Channel, Episode, Replayed, Termination

AGREEMENTS = ("agreement/action", "agreement/tool", "agreement/arguments")
# The agreement on the decisions that called one tool is named tool/TOOL/MEASURE.
BY_TOOL = "tool/"
TOOL_MEASURES = AGREEMENTS[1:]
_MOST_TOOLS = 100
# The channels that need no environment.
CHANNELS = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL, Channel.BAD_ARGUMENTS)
ENDINGS = (Termination.CUT_OFF, Termination.EMPTY_REPLY, Termination.CONTEXT_OVERFLOW)


def replay_measures(episode: Episode) -> dict[str, float]:
    """A measure that does not apply is NaN, as agreement/tool is in a conversation without calls."""
    decisions = [message.replayed for message in episode.messages if message.replayed]
    errors: dict[Channel, float] = {channel: episode.errors[channel] for channel in CHANNELS}
    if not any(each.has_schemas for each in decisions):
        errors[Channel.BAD_ARGUMENTS] = math.nan
    by_tool = {
        f"{BY_TOOL}{metric_part(tool)}/{name}": value
        for tool in sorted({tool for each in decisions for tool in each.recorded_tools})
        for name, value in _call_agreement(
            [each for each in decisions if tool in each.recorded_tools]
        ).items()
    }
    return {
        "success": episode.reward or 0.0,
        "agreement/action": _share(each.same_action for each in decisions),
        **_call_agreement(decisions),
        "ungrounded_ids": sum(len(each.ungrounded) for each in decisions),
        **{f"errors/{channel}": count for channel, count in errors.items()},
        **{f"incidence/{channel}": min(count, 1) for channel, count in errors.items()},
        **{
            f"termination/{reason}": _share(each.ending is reason for each in decisions) for reason in ENDINGS
        },
        "turns": len(decisions),
        "output_tokens": episode.completion_tokens,
        **by_tool,
    }


def is_replay_measure(name: str) -> bool:
    """Return whether a replay has this measure of the tool suites'."""
    group, _, rest = name.partition("/")
    if group in ("errors", "incidence"):
        return rest in (*CHANNELS, "all", "tool_name")
    return name in ("success", "turns", "output_tokens") or (group == "termination" and rest in ENDINGS)


def commonest_tool_measures(values: Iterable[tuple[str, float]]) -> list[str]:
    """Given a run's measures by name, return those of the tools that the most conversations call."""
    counts = Counter(name for name, value in values if name.startswith(BY_TOOL) and not math.isnan(value))
    ranked = sorted(counts, key=lambda name: (-counts[name], name.split("/")[1]))
    return ranked[: _MOST_TOOLS * len(TOOL_MEASURES)]


def metric_part(tool: str) -> str:
    return re.sub(r"[^\w-]", "_", tool)


def tools_in(measures: Iterable[str]) -> list[str]:
    """Return the tools that these measures are given for."""
    return list(dict.fromkeys(name.split("/")[1] for name in measures if name.startswith(BY_TOOL)))


def tool_measure(tool: str, measure: str = "agreement/arguments") -> str:
    return f"{BY_TOOL}{tool}/{measure}"


def _call_agreement(decisions: list[Replayed]) -> dict[str, float]:
    return {
        "agreement/tool": _share(each.same_tool for each in decisions),
        "agreement/arguments": _share(each.same_arguments for each in decisions),
    }


def _share(outcomes: Iterable[bool | None]) -> float:
    known = [each for each in outcomes if each is not None]
    return sum(known) / len(known) if known else math.nan
