"""Plans --limit auto: the order of each suite's tasks, and whether its test is the sequential one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.analysis.order import Batches, TaskLabels, deal, order_of, suits_sequential_test
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.manifest import Manifest, TaskOrder
from qagent_mlflow.plan.arms import Plan, with_settings
from qagent_mlflow.plan.suites import PlannedSuite


def with_orders(plan: Plan, earlier: Sequence[Manifest], *, can_grow: bool = True) -> Plan:
    """Give every arm the same orders, which continue those of the `earlier` runs.

    Without `can_grow`, no task is added to theirs.
    """
    orders, limits = {}, {}
    for planned in plan.suites.of(plan.config):
        name = planned.name
        runs = [manifest for manifest in earlier if name in manifest.suites]
        longest = max(runs, key=lambda run: (run.suites[name].tasks, name in run.orders), default=None)
        had = longest.suites[name].tasks if longest else 0
        limits[name] = max(had, plan.config.max_tasks) if can_grow or not had else had
        if limits[name] != plan.config.max_tasks:
            settings = planned.settings.model_copy(update={"limit": {name: limits[name]}})
            planned = replace(planned, settings=settings)
        orders[name] = _order(planned, longest, limits[name], can_grow=can_grow)
    # Arms share the suites that the config built, unless they need other numbers of tasks.
    is_usual = set(limits.values()) == {plan.config.max_tasks}
    changes = {"orders": orders} | ({} if is_usual else {"limit": limits})
    return replace(plan, arms=[with_settings(arm, changes) for arm in plan.arms])


def capped(order: TaskOrder, tasks: int) -> TaskOrder:
    """Lower the order's cap to the last whole batch within this many tasks."""
    if tasks >= order.last_look or not order.sequential:
        return order
    last = max((end for end in order.batch_ends if end <= tasks), default=order.batch_ends[0])
    return order.model_copy(update={"last_look": last})


def after_fixed_test(arm: Arm, earlier: Manifest | None) -> Arm:
    """Let no verdict on a candidate rest on fewer tasks than the fixed test has judged already."""
    if not earlier:
        return arm
    orders = {}
    for name, order in arm.settings.orders.items():
        first = 0
        if earlier.is_sequential(name):
            first = earlier.orders[name].first_look
        elif earlier.finished and name in earlier.suites:
            first = earlier.suites[name].tasks + 1
        orders[name] = order.model_copy(update={"first_look": first})
    return with_settings(arm, {"orders": orders})


def _order(planned: PlannedSuite, earlier: Manifest | None, limit: int, *, can_grow: bool) -> TaskOrder:
    name = planned.name
    tasks = [TaskLabels(task.id, task.labels) for task in planned.tasks]
    available = planned.suite.available_tasks
    is_whole = len(tasks) < limit or (available is not None and available <= len(tasks))
    was_sequential = bool(earlier and earlier.is_sequential(name))
    scenarios = len({task.scenario for task in tasks})
    suits = suits_sequential_test(scenarios, sampling_of(planned.settings).temperature)
    # Where more tasks can follow, a sequential test that reaches its cap loses nothing, as it can go on.
    if not (was_sequential or suits or (can_grow and not is_whole)):
        order = order_of([[task.id for task in tasks]], sequential=False)
    else:
        batches = _earlier_batches(name, tasks, earlier)
        placed = {task for batch in batches for task in batch}
        # A new variant of a scenario that is judged already would count that scenario twice.
        seen = {task.scenario for task in tasks if task.id in placed}
        order = order_of(batches + deal(name, (task for task in tasks if task.scenario not in seen)))
    return capped(order.model_copy(update={"is_whole": is_whole}), planned.settings.max_tasks)


def _earlier_batches(suite: str, tasks: Sequence[TaskLabels], earlier: Manifest | None) -> Batches:
    if not earlier:
        return []
    if not earlier.is_sequential(suite):
        return deal(suite, tasks[: earlier.suites[suite].tasks])
    # A log may have lost conversations that were planned and never replayed.
    order, known = earlier.orders[suite], {task.id for task in tasks}
    batches = (order.tasks[start:end] for start, end in pairwise([0, *order.batch_ends]))
    return [kept for batch in batches if (kept := [task for task in batch if task in known])]
