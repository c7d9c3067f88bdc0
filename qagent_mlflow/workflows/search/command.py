"""`qagent search`: finds the smallest checkpoint that passes the gate."""

from dataclasses import replace

from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.config.options import Config
from qagent_mlflow.io.garbage import rare_collections
from qagent_mlflow.io.output_folder import LADDER_FILE, locked
from qagent_mlflow.plan.arms import Plan, with_settings
from qagent_mlflow.plan.gpu_groups import open_placements
from qagent_mlflow.plan.task_counts import warn_of_too_few_tasks
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.baseline_copy import with_earlier_extension
from qagent_mlflow.store.folder_names import output_folder
from qagent_mlflow.tracking.download import download_file
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.parent_run import is_finished_and_logged, open_parent_run
from qagent_mlflow.workflows.preparation import prepare_sweep
from qagent_mlflow.workflows.search.budget import episode_budget, whole_run
from qagent_mlflow.workflows.search.ladder import plan_ladder, with_limit
from qagent_mlflow.workflows.search.proposals import read_proposals, save_proposals
from qagent_mlflow.workflows.search.result import Search, conclude_search
from qagent_mlflow.workflows.search.rungs import AutoRungs, FixedRungs
from qagent_mlflow.workflows.search.tries import LadderSearch

_COMMAND = "search"


@rare_collections()
def search(config: Config) -> Search:
    """Try a ladder of checkpoints, and return the smallest that passes. The same call again resumes it."""
    ladder = plan_ladder(resuming.resumed(config, _COMMAND)[0])
    folder = output_folder(ladder.config, ladder.plan().model, _COMMAND, is_finished_and_logged)
    ladder = with_limit(ladder, folder)
    if ladder.stored:
        ladder = replace(ladder, stored=with_earlier_extension(ladder.stored, ladder.config, folder))
    config, plan = ladder.config, prepare_sweep(ladder.plan(), folder, _COMMAND, ladder.stored)
    plan = _fixed_if_no_suite_gains(plan)
    tasks = {planned.name: len(planned.tasks) for planned in plan.suites.of(plan.arms[0].settings)}
    is_auto = bool(plan.arms[0].settings.orders)
    run_episodes = whole_run(config, tasks) if is_auto else config.trials * sum(tasks.values())
    budget = episode_budget(ladder, run_episodes)
    warn_of_too_few_tasks(plan, tasks)
    if config.resume:
        download_file(config.resume, LADDER_FILE, folder)
    proposals = read_proposals(ladder, folder)
    with locked(folder):
        with open_parent_run(config, plan.model, folder, _COMMAND) as parent:
            save_proposals(proposals, folder)
            # The tries follow one another. With --limit auto, the baseline may play beside them.
            at_once = [plan.arms[0], plan.started_arms[-1]] if is_auto else [plan.arms[0]]
            with open_placements(at_once) as placements:
                children = Children(plan, parent, folder, placements[: len(at_once)])
                rungs = (AutoRungs if is_auto else FixedRungs)(children, ladder.stored, run_episodes, budget)
                baseline, tries = LadderSearch(ladder, proposals, children, rungs).run()
            reused = len(ladder.stored.run.episodes) if ladder.stored else 0
            trail = Trail(baseline, [rung.label for rung in ladder.rungs], tries, reused)
            result = conclude_search(trail, children, ladder.stored)
        link.write_link(folder, parent.info.run_id, logged=result.trail.is_complete)
    return result


def _fixed_if_no_suite_gains(plan: Plan) -> Plan:
    """Play suites that are all too small as fixed runs, since those can at least stop early for a FAIL."""
    orders = plan.arms[0].settings.orders
    if not orders or plan.baseline_stack or any(order.sequential for order in orders.values()):
        return plan
    fixed = {"orders": {}, "limit": {suite: order.last_look for suite, order in orders.items()}}
    return replace(plan, arms=[with_settings(arm, fixed) for arm in plan.arms])
