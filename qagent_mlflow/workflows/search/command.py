"""`qagent search`: finds the smallest checkpoint that passes the gate."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.analysis.gate.policy import Policy, load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import LADDER_FILE, locked
from qagent_mlflow.tracking.download import download_file
from qagent_mlflow.tracking.store import active_run
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.folder_names import output_folder, short_model_name
from qagent_mlflow.workflows.common.task_counts import warn_of_too_few_tasks
from qagent_mlflow.workflows.common.traffic import with_pinned_traffic
from qagent_mlflow.workflows.doctor.config import check_registrable
from qagent_mlflow.workflows.search.budget import episode_budget
from qagent_mlflow.workflows.search.conclusion import Search, conclude
from qagent_mlflow.workflows.search.ladder import Ladder, plan_ladder
from qagent_mlflow.workflows.search.proposals import read_proposals, save_proposals
from qagent_mlflow.workflows.search.tries import Climb
from qagent_mlflow.workflows.sweep import parent_run
from qagent_mlflow.workflows.sweep.baseline_conflicts import check_baseline
from qagent_mlflow.workflows.sweep.baseline_copy import check_folder, copy_baseline
from qagent_mlflow.workflows.sweep.children import Children
from qagent_mlflow.workflows.sweep.gpu_groups import open_placements

_COMMAND = "search"


def search(config: Config) -> Search:
    """Try a ladder of checkpoints, and return the smallest that passes. The same call again resumes it."""
    ladder = plan_ladder(resuming.resumed(config, _COMMAND)[0])
    config, plan, policy = ladder.config, ladder.plan(), load_policy(ladder.config.policy)
    folder = output_folder(config, plan.model, _COMMAND, parent_run.is_finished_and_logged)
    plan = with_pinned_traffic(plan, folder)
    config = config.model_copy(update={"traffic_sample": plan.config.traffic_sample})
    ladder = replace(ladder, config=config)
    budget = _check_before_work(ladder, plan, policy, folder)
    proposals = read_proposals(ladder, folder)

    with locked(folder):
        name = f"{short_model_name(plan.model)} {_COMMAND}"
        with active_run(name, config.experiment, resuming.linked_run(folder)) as parent:
            parent_run.begin(config, folder, parent, _COMMAND)
            save_proposals(proposals, folder)
            # The tries follow one another, so each has all of the hardware.
            with open_placements(plan.arms[:1]) as placements:
                children = Children(plan, parent, folder, placements[:1], lambda *_: None)
                baseline, baseline_id = _baseline(ladder, children)
                tries = Climb(ladder, proposals, policy, baseline, children).run(budget - len(baseline.facts))
            trail = Trail(baseline, [rung.label for rung in ladder.rungs], tries, budget, bool(ladder.stored))
            result = conclude(trail, ladder, plan, folder, parent, baseline_id)
        resuming.write_link(folder, parent.info.run_id, logged=result.trail.is_complete)
    return result


def _check_before_work(ladder: Ladder, plan: Plan, policy: Policy, folder: Path) -> int:
    """Raise InputError if the search cannot run, and otherwise return its budget of episodes."""
    config = ladder.config
    check_registrable(config.register, plan.arms)
    if ladder.stored:
        check_baseline(ladder.stored, plan.arms, policy)
    check_folder(ladder.stored, folder)
    parent_run.check_same_settings(config, folder, _COMMAND)
    tasks = {
        entry.name: len(chosen_tasks(build_suite(entry.target, config), config, config.limit_for(entry.name)))
        for entry in find_suites(config.tasks)
    }
    budget = episode_budget(ladder, config.trials * sum(tasks.values()))
    if config.resume:
        resuming.restore_sweep(folder, config.resume)
        download_file(config.resume, LADDER_FILE, folder)
    parent_run.check_before_work(plan, folder, _COMMAND)
    warn_of_too_few_tasks(ladder.config, policy, tasks, len(ladder.rungs))
    return budget


def _baseline(ladder: Ladder, children: Children) -> tuple[Run, str]:
    """Return the baseline, and the id of its child run."""
    if ladder.stored:
        return copy_baseline(ladder.stored, children.folder, children.parent)
    arm = children.plan.arms[0]
    run = parent_run.run_with_baseline_check([arm], children).get(arm.label)
    child = children.outcomes[arm.name]
    if not run:
        raise RunError(f"The baseline, {arm.label}, failed: {child.error}")
    return run, child.run_id
