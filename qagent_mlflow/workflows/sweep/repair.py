"""The repair arm of a sweep: every precision with a repair prompt, beside the same tasks without it."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from qagent_mlflow.agent.repair import automatic_suites, repair_channel
from qagent_mlflow.analysis.order import Played
from qagent_mlflow.analysis.repair import most_amplified
from qagent_mlflow.analysis.roles import REPAIR_ROLES, run_name
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.summary import Summary
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.envs.catalog import find_suites
from qagent_mlflow.episode import Channel
from qagent_mlflow.plan.arms import with_settings
from qagent_mlflow.plan.suites import Suites
from qagent_mlflow.role import Role

# Runs these arms, and returns the runs that finished, by label.
RunArms = Callable[[Sequence[Arm]], dict[str, Run]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repair:
    # By suite. Empty if the channel was to be picked and none was amplified.
    channels: dict[str, Channel]
    held_out: bool
    # By label: the run without the prompt, and the run with it.
    pairs: dict[str, tuple[Run, Run]]

    @property
    def tables(self) -> list[dict[str, Summary]]:
        return [
            {
                run_name(label, role): {suite: run.summary[suite] for suite in self.channels}
                for role, run in zip(REPAIR_ROLES, pair, strict=True)
            }
            for label, pair in self.pairs.items()
        ]

    @property
    def runs(self) -> list[Run]:
        """The repair arm's own runs.

        The sweep's main runs serve as its controls unless tasks were held out.
        """
        return [run for pair in self.pairs.values() for run in pair if run.role in REPAIR_ROLES]

    @property
    def note(self) -> str:
        if not self.channels:
            return "No candidate made more errors than the baseline in any channel, so nothing was repaired."
        tasks = "other tasks than those that chose the channel" if self.held_out else "the sweep's own tasks"
        return f"The repair prompt was tested on {tasks}."


def run_repair(
    repair: Sequence[str], arms: Sequence[Arm], runs: Mapping[str, Run], run_arms: RunArms, suites: Suites
) -> Repair:
    """Run `arms` again as --repair asks. `runs` has the main run of every precision, the baseline first."""
    entries = find_suites(arms[0].settings.tasks)
    wanted = automatic_suites(repair)
    automatic = bool(wanted)
    if automatic:
        baseline, *candidates = (run.summary for run in runs.values())
        channels = {
            suite: channel
            for suite, channel in most_amplified(baseline, candidates).items()
            if wanted & {"", suite}
        }
    else:
        channels = {entry.name: found for entry in entries if (found := repair_channel(repair, entry.name))}
    if not channels:
        return Repair({}, automatic, {})
    choices = tuple(f"{suite}={channel}" for suite, channel in channels.items())
    logger.info("Running again with a repair prompt for %s", ", ".join(choices))
    tasks = tuple(entry.tasks_argument for entry in entries if entry.name in channels)

    def run_as(role: Role, prompts: tuple[str, ...]) -> dict[str, Run]:
        # On the tasks that chose a channel, its errors would fall by chance alone. So others are held out.
        changes: dict[str, object] = {"tasks": tasks, "repair": prompts}
        if automatic:
            changes["held_out"] = True
        again = []
        for arm in arms:
            own = _after_auto(arm, runs[arm.label], channels, suites, held_out=automatic)
            again.append(replace(with_settings(arm, changes | own), role=role, early_stopping=None))
        return run_arms(again)

    controls = run_as(Role.REPAIR_CONTROL, ()) if automatic else runs
    repaired = run_as(Role.REPAIR, choices)
    return Repair(
        channels,
        automatic,
        {label: (controls[label], run) for label, run in repaired.items() if label in controls},
    )


def _after_auto(
    arm: Arm, main: Run, repaired: Collection[str], suites: Suites, *, held_out: bool
) -> dict[str, object]:
    """Return the settings that give a repair run a fixed number of tasks, where its main run had none."""
    if not (arm.settings.orders and main.manifest):
        return {}
    if held_out:
        planned = [suite for suite in suites.of(arm.settings) if suite.name in repaired]
        count = arm.settings.held_out_limit or max(suite.suite.default_tasks for suite in planned)
        limit = {suite.name: arm.settings.limit_for(suite.name) for suite in planned}
        return {"orders": {}, "limit": limit, "held_out_limit": count}
    orders = {}
    for suite in repaired:
        order = arm.settings.orders[suite]
        episodes = (episode for episode in main.facts if episode.suite == suite)
        played = Played(main.manifest.trials, episodes).leading_tasks(order)
        orders[suite] = order.model_copy(update={"last_look": max(played, 1), "first_look": 0})
    return {"orders": orders}
