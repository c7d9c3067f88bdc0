"""The value of every measure for one scored episode. Each rate in qagent is a mean of these."""

from qagent_mlflow.analysis.coding import coding_measures
from qagent_mlflow.analysis.errors import repeated_failures
from qagent_mlflow.episode import Channel, Episode, Termination

# The measures under these count something in each episode. The others are shares.
COUNTS = ("errors/", "executor/", "repeated_failures")
AGENT_CHANNELS = tuple(channel for channel in Channel if channel is not Channel.USER_SIDE)


def pooled_errors(episode: Episode) -> dict[str, float]:
    """Return the agent's errors in all, and its wrong tool names."""
    errors = episode.errors
    return {
        "errors/all": errors.total() - errors[Channel.USER_SIDE],
        "errors/tool_name": errors[Channel.UNKNOWN_TOOL] + errors[Channel.WRONG_SIDE_TOOL],
    }


def measures(episode: Episode) -> dict[str, float]:
    """Return the episode's measures, under the names that docs/metrics.md lists."""
    errors = episode.errors
    budgets = range(1, episode.max_errors + 1)
    endings = (reason for reason in Termination if reason is not Termination.SETUP_FAULT)
    values = {
        "success": episode.success,
        # The agent is never told its budget, so this is what a run with the smaller budget would have given.
        **{f"budget/{budget}": episode.success and errors.total() < budget for budget in budgets},
        **{f"errors/{channel}": errors[channel] for channel in Channel},
        **{f"incidence/{channel}": errors[channel] > 0 for channel in Channel},
        **{f"termination/{reason}": episode.termination is reason for reason in endings},
        "repeated_failures": repeated_failures(episode),
        **(coding_measures(episode) if episode.kind == "coding" else {}),
    }
    return {name: float(value) for name, value in values.items()}
