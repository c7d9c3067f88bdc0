"""`qagent search`: finds the smallest checkpoint that passes the gate."""

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import LADDER_FILE, locked
from qagent_mlflow.plan.gpu_groups import open_placements
from qagent_mlflow.plan.task_counts import warn_of_too_few_tasks
from qagent_mlflow.store import resuming
from qagent_mlflow.store.folder_names import output_folder
from qagent_mlflow.tracking.download import download_file
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.parent_run import is_finished_and_logged, open_parent_run
from qagent_mlflow.workflows.preparation import prepare_sweep
from qagent_mlflow.workflows.search.budget import episode_budget
from qagent_mlflow.workflows.search.ladder import plan_ladder
from qagent_mlflow.workflows.search.proposals import read_proposals, save_proposals
from qagent_mlflow.workflows.search.result import Search, conclude_search
from qagent_mlflow.workflows.search.tries import LadderSearch

_COMMAND = "search"


def search(config: Config) -> Search:
    """Try a ladder of checkpoints, and return the smallest that passes. The same call again resumes it."""
    ladder = plan_ladder(resuming.resumed(config, _COMMAND)[0])
    config, plan = ladder.config, ladder.plan()
    folder = output_folder(config, plan.model, _COMMAND, is_finished_and_logged)
    plan = prepare_sweep(plan, folder, _COMMAND, ladder.stored)
    tasks = {planned.name: len(planned.tasks) for planned in plan.suites.of(plan.config)}
    budget = episode_budget(ladder, config.trials * sum(tasks.values()))
    warn_of_too_few_tasks(plan, tasks)
    if config.resume:
        download_file(config.resume, LADDER_FILE, folder)
    proposals = read_proposals(ladder, folder)
    with locked(folder):
        with open_parent_run(config, plan.model, folder, _COMMAND) as parent:
            save_proposals(proposals, folder)
            # The tries follow one another, so each has all of the hardware.
            with open_placements(plan.arms[:1]) as placements:
                children = Children(plan, parent, folder, placements[:1])
                baseline = children.reuse(ladder.stored) if ladder.stored else _play_baseline(children)
                tries = LadderSearch(ladder, proposals, baseline, children).run(budget - len(baseline.facts))
            trail = Trail(baseline, [rung.label for rung in ladder.rungs], tries, budget, bool(ladder.stored))
            result = conclude_search(trail, children, ladder.stored)
        resuming.write_link(folder, parent.info.run_id, logged=result.trail.is_complete)
    return result


def _play_baseline(children: Children) -> Run:
    arm = children.plan.arms[0]
    if not (run := children.run_with_baseline_check([arm]).get(arm.label)):
        raise RunError(f"The baseline, {arm.label}, failed: {children.outcomes[arm.name].error}")
    return run
