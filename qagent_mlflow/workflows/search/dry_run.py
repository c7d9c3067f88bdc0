"""`qagent search --dry-run`: checks the options and plans the ladder. It builds and plays nothing."""

from collections.abc import Sequence

from qagent_mlflow.config.options import Config
from qagent_mlflow.workflows.search.budget import episode_budget, whole_run
from qagent_mlflow.workflows.search.ladder import Rung, plan_ladder, with_limit
from qagent_mlflow.workflows.sweep.dry_run import describe_plan


def dry_run(config: Config) -> tuple[Sequence[Rung], int | None]:
    """Return the ladder, and the most episodes to play. Those are None if they depend on data to download."""
    if config.resume:
        # This imports MLflow, which a dry run otherwise does without.
        from qagent_mlflow.store.resuming import resumed

        config, _ = resumed(config, "search")
    ladder = with_limit(plan_ladder(config), config.output)
    sweep = describe_plan(ladder.plan(), ladder.stored)
    tasks = {suite: count for suite, count in sweep.tasks.items() if count is not None}
    if len(tasks) < len(sweep.tasks):
        return ladder.rungs, ladder.config.max_episodes
    return ladder.rungs, episode_budget(ladder, whole_run(ladder.config, tasks))
