"""The value of every measure for one scored episode. Each rate in qagent is a mean of these."""

from qagent_mlflow.analysis.coding import coding_measures
from qagent_mlflow.analysis.errors import repeated_failures
from qagent_mlflow.analysis.replay.measures import replay_measures
from qagent_mlflow.episode import Channel, Episode, FailureCause, Termination

# The measures under these count something in each episode. The others are shares.
COUNTS = ("errors/", "user/", "executor/", "repeated_failures", "turns", "output_tokens", "ungrounded_ids")
# These are also given for each kind of task, as kind/KIND/MEASURE, for up to this many kinds.
KIND_MEASURES = ("success", "errors/all", *(f"failure/{cause}" for cause in FailureCause), "turns")
MOST_KINDS = 100
POOLED_ERRORS = ("errors/all", "errors/tool_name")
AGENT_CHANNELS = tuple(channel for channel in Channel if channel is not Channel.USER_SIDE)


def is_share(measure: str) -> bool:
    """Return whether a measure is a share of episodes, and not a count in each episode."""
    return not measure.split("/", 2 * measure.startswith("kind/"))[-1].startswith(COUNTS)


def pooled_errors(episode: Episode) -> dict[str, float]:
    """Return the agent's errors in all, and its wrong tool names."""
    errors = episode.errors
    return {
        "errors/all": errors.total() - errors[Channel.USER_SIDE],
        "errors/tool_name": errors[Channel.UNKNOWN_TOOL] + errors[Channel.WRONG_SIDE_TOOL],
    }


def measures(episode: Episode) -> dict[str, float]:
    """Return the episode's measures, under the names that docs/metrics.md lists.

    A measure that does not apply to the episode is NaN. Only a replay has such measures.
    """
    if episode.kind == "replay":
        return replay_measures(episode)
    errors = episode.errors
    budgets = range(1, episode.max_errors + 1)
    endings = (reason for reason in Termination if reason is not Termination.SETUP_FAULT)
    understood = [message.understood for message in episode.messages if message.understood is not None]
    values = {
        "success": episode.success,
        # The agent is never told its budget, so this is what a run with the smaller budget would have given.
        **{f"budget/{budget}": episode.success and errors.total() < budget for budget in budgets},
        **{f"errors/{channel}": errors[channel] for channel in Channel},
        **{f"incidence/{channel}": errors[channel] > 0 for channel in Channel},
        **{f"termination/{reason}": episode.termination is reason for reason in endings},
        "repeated_failures": repeated_failures(episode),
        "turns": sum(message.role == "assistant" for message in episode.messages),
        "output_tokens": episode.completion_tokens,
        **({"user/not_understood": understood.count(False)} if understood else {}),
        **(coding_measures(episode) if episode.kind == "coding" else _failure_measures(episode)),
    }
    return {name: float(value) for name, value in values.items()}


def _failure_measures(episode: Episode) -> dict[str, bool]:
    """An old or imported episode may not say why it failed. It then lacks these measures."""
    if not episode.success and not episode.failure:
        return {}
    found = episode.failure.cause if episode.failure and not episode.success else None
    return {f"failure/{cause}": found is cause for cause in FailureCause}
