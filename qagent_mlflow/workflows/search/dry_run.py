"""`qagent search --dry-run`: checks the options and plans the ladder. It builds and plays nothing."""

from collections.abc import Sequence

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.config.options import Config
from qagent_mlflow.workflows.search.budget import episode_budget, warn_of_too_few_tasks
from qagent_mlflow.workflows.search.ladder import Rung, plan_ladder
from qagent_mlflow.workflows.sweep.dry_run import dry_run as describe_sweep


def dry_run(config: Config) -> tuple[Sequence[Rung], int | None]:
    """Return the ladder, and the most episodes to play. Those are None if they depend on data to download."""
    ladder = plan_ladder(config)
    policy, sweep = load_policy(ladder.config.policy), describe_sweep(ladder.plan().config)
    tasks = {suite: count for suite, count in sweep.tasks.items() if count is not None}
    if len(tasks) < len(sweep.tasks):
        return ladder.rungs, ladder.config.max_episodes
    warn_of_too_few_tasks(ladder, policy, tasks)
    run = sweep.trials * sum(tasks.values())
    return ladder.rungs, episode_budget(ladder, run) - run * bool(ladder.stored)
