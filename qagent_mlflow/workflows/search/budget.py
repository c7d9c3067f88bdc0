"""A search's budget of episodes."""

from collections.abc import Mapping

from qagent_mlflow.analysis.search.procedure import default_budget
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.workflows.search.ladder import Ladder

# With --limit auto, the tasks that about the quickest PASS takes.
_QUICKEST_PASS = 200


def whole_run(config: Config, tasks: Mapping[str, int]) -> int:
    """Return the episodes that count as one run. With auto, most verdicts come within half the cap."""
    most = max(config.max_tasks // 2, 1) if config.limit == "auto" else max(tasks.values())
    return config.trials * sum(min(count, most) for count in tasks.values())


def episode_budget(ladder: Ladder, run_episodes: int) -> int:
    """Return the most episodes that the search may play. Those of a stored baseline are not among them."""
    config = ladder.config
    if not config.max_episodes:
        budget = default_budget(len(ladder.rungs), run_episodes)
        return budget - run_episodes if ladder.stored else budget
    least = run_episodes
    if config.limit == "auto":
        least = min(run_episodes, _QUICKEST_PASS * config.trials)
    if not ladder.stored:
        least *= 2
    if config.max_episodes < least:
        runs = "One candidate takes" if ladder.stored else "The baseline and one candidate take"
        count = f"at least {least:,}" if config.limit == "auto" else f"{least:,}"
        advice = "Raise it." if config.limit == "auto" else "Raise it, or lower --limit."
        raise InputError(f"{runs} {count} episodes, but --max-episodes is {config.max_episodes:,}. {advice}")
    return config.max_episodes
