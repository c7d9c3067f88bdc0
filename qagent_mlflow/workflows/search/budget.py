"""A search's budget of episodes."""

from qagent_mlflow.analysis.search.procedure import default_budget
from qagent_mlflow.errors import InputError
from qagent_mlflow.workflows.search.ladder import Ladder


def episode_budget(ladder: Ladder, run_episodes: int) -> int:
    """Return the most episodes of the whole search. A stored baseline's count too, though none is played."""
    most = ladder.config.max_episodes
    if not most:
        return default_budget(len(ladder.rungs), run_episodes)
    least = run_episodes * (1 if ladder.stored else 2)
    if most < least:
        runs = "One candidate takes" if ladder.stored else "The baseline and one candidate take"
        raise InputError(
            f"{runs} {least:,} episodes, but --max-episodes is {most:,}. Raise it, or lower --limit."
        )
    return most + run_episodes * bool(ladder.stored)
