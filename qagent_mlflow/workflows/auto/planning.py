"""Prepares a sweep or a search with --limit auto: its orders, and what can extend a stored baseline."""

import logging
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.order import Played
from qagent_mlflow.analysis.roles import REPAIR_ROLES
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import MANIFEST_FILE
from qagent_mlflow.manifest import Manifest, TaskOrder, read_manifest
from qagent_mlflow.plan.arms import BaselineStack, Plan, own_precision, plan_evaluation, with_settings
from qagent_mlflow.plan.orders import after_fixed_test, capped, with_orders
from qagent_mlflow.plan.stack_hash import stack_hash
from qagent_mlflow.role import Role
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.completion import changes_since
from qagent_mlflow.store.endpoint_check import endpoint_drift

# The sweep has these as they are on this machine. The baseline's manifest shows whether they are the same.
_WHERE_TASKS_ARE = (
    "tasks",
    "data",
    "traffic",
    "traffic_sample",
    "command",
    "scorers",
    "replay",
    "key_variables",
)

logger = logging.getLogger(__name__)


def plan_auto(plan: Plan, folder: Path, stored: StoredBaseline | None) -> Plan:
    """Give the arms their orders, which continue those of the stored baseline and of the folder's runs."""
    if not plan.candidates:
        raise InputError(
            "--limit auto plays until a candidate has its verdict, and --precisions names only a baseline. "
            "Add a candidate, or pass --limit N."
        )
    in_folder = {file.parent.name: read_manifest(file) for file in sorted(folder.glob(f"*/{MANIFEST_FILE}"))}
    in_folder = {name: manifest for name, manifest in in_folder.items() if manifest.role not in REPAIR_ROLES}
    earlier = [*in_folder.values(), *([stored.manifest] if stored else [])]
    ordered = with_orders(plan, earlier)
    if stored and _lacking(stored, ordered.arms[0].settings.orders):
        try:
            ordered = replace(ordered, baseline_stack=_stack_of(stored, ordered))
        except InputError as error:
            ordered = _within_baseline(plan, stored, in_folder.get(stored.run.name, stored.manifest), error)
    arms = [
        arm if arm.role is Role.BASELINE else after_fixed_test(arm, in_folder.get(arm.name))
        for arm in ordered.arms
    ]
    for suite, order in arms[0].settings.orders.items():
        if not order.sequential:
            logger.info(
                "%s has %d tasks, too few to gain from a sequential test. It is played whole, and judged by "
                "the fixed test.",
                suite,
                order.last_look,
            )
    return replace(ordered, arms=arms)


def _lacking(stored: StoredBaseline, orders: dict[str, TaskOrder]) -> dict[str, int]:
    """Return how many tasks the baseline has of each suite, if that is fewer than the cap."""
    counts = {}
    for suite, order in orders.items():
        episodes = (episode for episode in stored.run.facts if episode.suite == suite)
        counts[suite] = Played(stored.manifest.trials, episodes).leading_tasks(order)
    return {suite: count for suite, count in counts.items() if count < orders[suite].last_look}


def _stack_of(stored: StoredBaseline, plan: Plan) -> BaselineStack:
    """Raise InputError, with the cause, if the stack that played the baseline cannot be started here."""
    shared = plan.arms[0].settings
    config = stored.config.model_copy(
        update={name: getattr(shared, name) for name in (*_WHERE_TASKS_ARE, "limit", "max_tasks", "checks")}
    )
    # An evaluation of --base-url stores its label only in its manifest.
    label = stored.manifest.weights.precision
    is_label_missing = not config.precisions and label != own_precision(config).label
    own = plan_evaluation(config, label if is_label_missing else None)
    dtype = stored.manifest.baseline_dtype or own.arms[0].baseline_dtype
    arm: Arm = replace(own.arms[0], role=Role.BASELINE, baseline_dtype=dtype)
    arm = with_settings(arm, {"orders": shared.orders, "traffic_sample": shared.traffic_sample})
    arm.backend.check(arm)
    if changes := changes_since(plan, arm, stored.manifest):
        raise InputError(f"It would not be the same test: {'; '.join(changes)}.")
    if not arm.backend.is_unchanged(arm, stored.manifest.engine):
        raise InputError("Its engine is no longer the one that played it.")
    if stored.manifest.stack_hash not in (None, stack_hash(arm)):
        raise InputError("Its weights or its engine's options are no longer those that played it.")
    if drift := arm.is_endpoint and endpoint_drift(plan, arm, stored.manifest, stored.run.episodes):
        raise InputError(drift)
    return BaselineStack(own.config.model_copy(update={"limit": "auto"}), arm)


def _within_baseline(plan: Plan, stored: StoredBaseline, longest: Manifest, cause: InputError) -> Plan:
    """Plan no more tasks than the baseline has, and say so."""
    plan = with_orders(plan, [longest], can_grow=False)
    orders = plan.arms[0].settings.orders
    if longest == stored.manifest.model_copy(update={"role": longest.role}):
        orders = orders | {
            name: capped(orders[name], count) for name, count in _lacking(stored, orders).items()
        }
    logger.warning(
        "The baseline %s cannot be extended, so no candidate plays more than its %s. %s If a candidate is "
        "undecided then, make the baseline's stack available and repeat the command, or play a new baseline.",
        stored.source,
        " and ".join(f"{order.last_look:,} tasks of {suite}" for suite, order in orders.items()),
        cause,
    )
    return replace(plan, arms=[with_settings(arm, {"orders": orders}) for arm in plan.arms])
