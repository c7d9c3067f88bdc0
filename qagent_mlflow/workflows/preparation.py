"""All that a sweep, a search and an evaluation do between planning and playing."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.run import Origin
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE, is_sweep_folder
from qagent_mlflow.manifest import Manifest, read_manifest
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.preflight import check_registrable, preflight
from qagent_mlflow.plan.traffic import EarlierReplay, with_pinned_traffic
from qagent_mlflow.role import Role
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.baseline_conflicts import check_baseline_is_usable, check_comparable
from qagent_mlflow.store.baseline_copy import check_folder
from qagent_mlflow.store.completion import changes_since, is_done
from qagent_mlflow.store.continuing import copy_candidate
from qagent_mlflow.store.endpoint_check import check_endpoint_unchanged
from qagent_mlflow.store.policies import stored_policy
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.store.stored_run import StoredRun
from qagent_mlflow.workflows.auto.planning import plan_auto

logger = logging.getLogger(__name__)


def prepare_sweep(
    plan: Plan,
    folder: Path,
    command: str,
    stored: StoredBaseline | None,
    continued: StoredBaseline | None = None,
) -> Plan:
    """Raise InputError if a sweep or a search cannot run in the folder. Return its plan, ready to play."""
    config = plan.config
    check_registrable(config.register, plan.arms)
    if stored:
        check_baseline_is_usable(stored, plan.gate_policy)
    resuming.check_config_is_ours(folder)
    check_folder(stored, folder)
    resuming.check_same_settings(config, folder, command)
    if config.resume:
        resuming.restore_sweep(folder, config.resume)
    if continued:
        copy_candidate(continued, folder / plan.arms[0].name)
    if not config.policy and _has_episodes(folder / plan.baseline_name):
        # Repeating the command without --policy must not judge the same episodes by a weaker one.
        plan = replace(plan, policy=stored_policy(load_run(folder / plan.baseline_name)) or plan.policy)
    folders = [folder / arm.name for arm in plan.arms]
    plan = _with_earlier_traffic(plan, folder, stored.run if stored else None, folders)
    if config.limit == "auto":
        plan = plan_auto(plan, folder, stored)
    elif config.max_tasks != Config().max_tasks:
        logger.warning("--max-tasks is ignored, because it applies only to --limit auto.")
    if stored:
        check_comparable(stored, plan)
    resuming.check_rules_unchanged(config, folder, folders, Origin(command, folder))
    _check_arms(plan, folders, is_first_start=not (config.resume or link.read_link(folder).run_id))
    return plan


def prepare_evaluation(plan: Plan, folder: Path, baseline: StoredRun | None) -> Plan:
    """The same for one arm, whose run is the folder itself."""
    config, [arm] = plan.config, plan.arms
    check_registrable(config.register, [arm])
    if is_sweep_folder(folder):
        raise InputError(
            f"{folder} holds a sweep. Run `qagent sweep` to go on with it, or choose another --output."
        )
    resuming.check_config_is_ours(folder)
    if config.resume:
        resuming.restore(folder, config.resume)
    if (folder / MANIFEST_FILE).exists() and (manifest := read_manifest(folder / MANIFEST_FILE)).role:
        plan = replace(plan, arms=[_as_in_its_sweep(arm, manifest)])
    if config.register and plan.arms[0].role in (Role.CONTROL, Role.REPAIR_CONTROL):
        raise InputError(
            "A sweep's control run is only there for comparison, so it cannot be registered as a version. "
            "Leave out --register."
        )
    resuming.check_rules_unchanged(
        config, folder, [folder], Origin("evaluate", folder, precision=str(arm.precision))
    )
    plan = _with_earlier_traffic(plan, folder, baseline, [folder])
    # The evaluation checks the hardware itself, just before it starts its model.
    _check_arms(plan, [folder], is_first_start=False)
    return plan


def _check_arms(plan: Plan, folders: Sequence[Path], *, is_first_start: bool) -> None:
    arms = list(zip(plan.arms, folders, strict=True))
    if to_play := [arm for arm, folder in arms if _may_have_to_start(plan, arm, folder)]:
        preflight(plan, to_play, is_first_start=is_first_start)
    for arm, folder in arms:
        check_endpoint_unchanged(plan, arm, folder)


def _may_have_to_start(plan: Plan, arm: Arm, folder: Path) -> bool:
    if arm.settings.orders and (folder / MANIFEST_FILE).exists():
        # A run that has ended may have its verdict, and its model may be gone. Else its own process checks.
        manifest = read_manifest(folder / MANIFEST_FILE)
        return not (manifest.finished or manifest.stop_kind) or bool(changes_since(plan, arm, manifest))
    return not is_done(plan, arm, folder)


def _with_earlier_traffic(
    plan: Plan, folder: Path, baseline: StoredRun | None, folders: Sequence[Path]
) -> Plan:
    """A replay must play the conversations of its stored baseline, or of the run that it resumes."""
    earlier = baseline
    if not earlier and plan.config.resume and plan.config.traffic:
        earlier = next((load_run(place) for place in folders if _has_episodes(place)), None)
    return with_pinned_traffic(
        plan, folder, EarlierReplay(earlier, earlier.traffic_sample) if earlier else None
    )


def _as_in_its_sweep(arm: Arm, manifest: Manifest) -> Arm:
    """Give an arm that is resumed by itself what its sweep gave it."""
    settings = arm.settings.model_copy(update={"sampling_seed": manifest.sampling_seed})
    dtype = manifest.baseline_dtype or arm.baseline_dtype
    return replace(
        arm,
        role=manifest.role,
        settings=settings,
        baseline_dtype=dtype,
        seen_scenarios=manifest.seen_scenarios,
    )


def _has_episodes(folder: Path) -> bool:
    return (folder / EPISODES_FILE).exists() and (folder / EPISODES_FILE).stat().st_size > 0
