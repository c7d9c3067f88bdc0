"""Finds out whether a folder already holds an arm's whole run, so that its model need not be started."""

from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.agent.journal import conflicts_with, is_complete
from qagent_mlflow.analysis.gate.policy import load_policy, restore_policy
from qagent_mlflow.analysis.manifest_diff import changes_between
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.backends.server.backend import endpoint_weights
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.manifest import Manifest, StopKind, TaskOrder, read_manifest
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.stack_hash import stack_hash
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.store.stored_run import LostPolicy


def is_done(plan: Plan, arm: Arm, folder: Path) -> bool:
    """Return whether the folder holds every episode that the arm asks for."""
    if not (is_complete(folder) and (folder / EPISODES_FILE).exists()):
        return False
    stored = read_manifest(folder / MANIFEST_FILE)
    if _caps(stored.orders) != _caps(arm.settings.orders):
        return False
    if stored.stop_kind:
        has_enough = _would_stop_again(plan, arm, stored, folder)
    else:
        lines = read_lines(folder / EPISODES_FILE, "episodes file")
        has_enough = sum(line.rstrip().endswith("}") for line in lines) == stored.planned
    if not (has_enough and _is_same_stack(arm, stored)):
        return False
    planned = _planned(plan, arm, stored)
    if planned.suites.keys() != stored.suites.keys() or changes_between(stored, planned):
        return False
    return arm.backend.is_unchanged(arm, stored.engine)


def is_same_test(plan: Plan, arm: Arm, stored: Manifest, hashes: Mapping[tuple[str, str], str]) -> bool:
    """Return whether the arm could add episodes to the run. `hashes` has its tasks' by suite and id."""
    return (
        hashes.items() <= plan.suites.task_hashes(arm.settings).items()
        and _is_same_stack(arm, stored)
        and not changes_since(plan, arm, stored)
        and arm.backend.is_unchanged(arm, stored.engine)
    )


def changes_since(plan: Plan, arm: Arm, stored: Manifest) -> list[str]:
    """Describe the settings that keep the arm from adding episodes to the run, as far as they are known."""
    planned = _planned(plan, arm, stored).model_copy(update={"orders": arm.settings.orders})
    return conflicts_with(stored, planned)


def _planned(plan: Plan, arm: Arm, stored: Manifest) -> Manifest:
    return plan.suites.manifest(
        arm, endpoint_weights(arm) if arm.is_endpoint else stored.weights, stored.engine
    )


def _caps(orders: Mapping[str, TaskOrder]) -> dict[str, int]:
    return {suite: order.last_look for suite, order in orders.items()}


def _is_same_stack(arm: Arm, stored: Manifest) -> bool:
    if stored.stack_hash:
        return stored.stack_hash == stack_hash(arm)
    # Without a hash, a model that qagent starts must start once more. An endpoint has only its address.
    return arm.is_endpoint and stored.endpoint_url in (None, arm.precision.url)


def _would_stop_again(plan: Plan, arm: Arm, stored: Manifest, folder: Path) -> bool:
    stopping = arm.early_stopping
    policy = stored.policy or load_run(folder).policy or load_policy().stored
    if not stopping or isinstance(policy, LostPolicy) or restore_policy(policy).hash != plan.gate_policy.hash:
        return False
    is_dropped = stored.stop_kind is StopKind.UNLIKELY_TO_PASS and stopping.drop_unlikely
    return is_dropped or stored.stop_kind is StopKind.SURE_TO_FAIL
