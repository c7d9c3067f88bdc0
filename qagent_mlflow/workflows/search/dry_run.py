"""`qagent search --dry-run`: checks the options and plans the ladder. It builds and plays nothing."""

from collections.abc import Sequence

from qagent_mlflow.config.options import Config
from qagent_mlflow.workflows.search.budget import episode_budget
from qagent_mlflow.workflows.search.ladder import Rung, plan_ladder
from qagent_mlflow.workflows.sweep.dry_run import describe_plan


def dry_run(config: Config) -> tuple[Sequence[Rung], int | None]:
    """Return the ladder, and the most episodes to play. Those are None if they depend on data to download."""
    ladder = plan_ladder(config)
    sweep = describe_plan(ladder.plan(), ladder.stored)
    tasks = {suite: count for suite, count in sweep.tasks.items() if count is not None}
    if len(tasks) < len(sweep.tasks):
        return ladder.rungs, ladder.config.max_episodes
    run = sweep.trials * sum(tasks.values())
    return ladder.rungs, episode_budget(ladder, run) - run * bool(ladder.stored)
