"""`sweep --baseline SOURCE`: takes a finished run's tasks and settings, so that only candidates play."""

import logging
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.loading import load_config, overlay, validated
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.plan.arms import Plan, ReusedBaseline, plan_sweep
from qagent_mlflow.plan.entries import listed_precisions, settings_of
from qagent_mlflow.precision.checkpoint import pinned_name
from qagent_mlflow.precision.declarations import declarations
from qagent_mlflow.precision.spec import absolute_if_local
from qagent_mlflow.role import Role
from qagent_mlflow.store.link import as_run_id, read_link
from qagent_mlflow.store.origins import precision_option
from qagent_mlflow.store.policies import policy_for
from qagent_mlflow.store.sources import is_version, load_run
from qagent_mlflow.store.stored_run import StoredRun

# The baseline's label where a candidate has its own.
_SPARE_LABEL = "baseline"
# An endpoint's address and names say nothing about where the candidates are.
_OF_ITS_ENDPOINT = {"base_url", "model", "backend"}
# A baseline's mapping may set these for itself, but a candidate can pass only if it has them too.
_OF_THE_TEST = {"context_length", "tool_format"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredBaseline:
    # Its name is its label in this sweep.
    run: StoredRun
    manifest: Manifest
    # A SOURCE that will always be this run, as an alias will not.
    source: str
    # Its MLflow run, if it was taken from the store.
    run_id: str | None
    # The options with which `qagent evaluate` plays it anew.
    config: Config
    # Its MLflow run too, or else the one to which its folder is linked.
    tracked_id: str | None = None

    @property
    def reused(self) -> ReusedBaseline:
        return ReusedBaseline(self.run.name, self.manifest.weights.spec.dtype)


def reuse_baseline(given: Config) -> tuple[Config, StoredBaseline | None]:
    """Return the given options laid over those of the stored baseline, and that baseline, if one is named."""
    if not given.baseline:
        return given, None
    if given.control:
        raise InputError("--control plays the baseline again, and --baseline reuses it. Leave one out.")
    baseline = load_with_config(given.baseline)
    options = overlay(_inherited(baseline, given), given.model_dump(exclude_unset=True))
    config = _without_baseline_entry(validated(Config, options, "the options"), baseline)
    labels = {precision.label for precision in listed_precisions(config)}
    if not labels:
        raise InputError(
            "--precisions names no candidate to compare with the stored baseline. Name some, such as gptq4, "
            "or new=CHECKPOINT for new weights."
        )
    label = next((name for name in (baseline.run.label, _SPARE_LABEL) if name not in labels), None)
    if not label:
        raise InputError(
            f"The label {_SPARE_LABEL} is needed for the stored baseline. Give that candidate another label."
        )
    run = replace(baseline.run, name=label, role=Role.BASELINE)
    return config.model_copy(update={"baseline": baseline.source}), replace(baseline, run=run)


def load_with_config(source: str) -> StoredBaseline:
    """Load a run that qagent played, with the options that played it."""
    run_id = as_run_id(source)
    if is_version(source) and not user_path(source).exists():
        from qagent_mlflow.tracking.registry import find_version

        version = find_version(source)
        source, run_id = version.uri, version.run_id
    elif not run_id:
        source = str(user_path(source).absolute()) if user_path(source).exists() else source
    run = load_run(source)
    if not run.manifest:
        raise InputError(
            f"{source} has no manifest, so its tasks and settings are not known. Give a run that qagent "
            "played, or compare the two with `qagent gate`."
        )
    with tempfile.TemporaryDirectory() as scratch:
        config = _config(run.manifest, source, run_id, Path(scratch))
    return StoredBaseline(run, run.manifest, source, run_id, config, run_id or read_link(Path(source)).run_id)


def _config(manifest: Manifest, source: str, run_id: str | None, scratch: Path) -> Config:
    """Return the run's config with its own precision alone. Without a config, the manifest gives the most."""
    if run_id:
        from qagent_mlflow.tracking.download import download_file

        download_file(run_id, CONFIG_FILE, scratch)
        folder = scratch
    else:
        folder = Path(source) if Path(source).is_dir() else Path(source).parent
    file = folder / CONFIG_FILE
    stored = load_config(file) if file.exists() else None
    config = stored or _options_in(manifest)
    entries = zip(config.precisions, listed_precisions(config), strict=True)
    own = [entry for entry, precision in entries if precision.label == manifest.weights.precision]
    if not own and (option := precision_option(stored, manifest)):
        own = [option]
    weights, declared = manifest.weights, []
    # A mapping declares its own checkpoint.
    if weights.declared and not any(isinstance(entry, dict) for entry in own):
        declared.append(pinned_name(str(weights.checkpoint), weights.revision))
    return Config(**dict(config.arm_settings()), precisions=tuple(own), checkpoint=tuple(declared))


def _options_in(manifest: Manifest) -> Config:
    options: dict[str, Any] = {}
    # A team's own agent does its own sampling, and a budget of 0 sets it no limit.
    if any(suite.kind != "command" for suite in manifest.suites.values()):
        options = manifest.sampling.model_dump(include={"temperature", "top_p", "top_k", "thinking"})
    for budget in ("max_errors", "max_turns", "max_tokens"):
        values = {getattr(suite.budgets, budget) for suite in manifest.suites.values()} - {0}
        if len(values) == 1:
            options[budget] = values.pop()
    return Config(
        **options,
        model=manifest.weights.model,
        tasks=tuple(manifest.suites),
        limit="auto" if manifest.orders else {name: suite.tasks for name, suite in manifest.suites.items()},
        trials=manifest.trials,
        seed=manifest.seed,
    )


def _inherited(baseline: StoredBaseline, given: Config) -> dict[str, Any]:
    """Return the baseline's options that define a run. How fast and where it went is not among them."""
    names = ArmSettings.model_fields.keys() - ArmSettings.names_with(Identity.NONE) - {"repair"}
    if baseline.manifest.engine.is_endpoint or given.base_url:
        names -= _OF_ITS_ENDPOINT | {"revision"}
    if given.model:
        names -= {"revision"}
    options = baseline.config.model_dump(include=names | {"server_errors"}, exclude_defaults=True)
    for precision in listed_precisions(baseline.config):
        options |= settings_of(baseline.config, precision).model_dump(
            include=_OF_THE_TEST, exclude_defaults=True
        )
    # Another machine has its checkout elsewhere.
    if (folder := baseline.config.command.command_folder) and not folder.is_dir():
        del options["command"]["command_folder"]
    return options


def _without_baseline_entry(config: Config, baseline: StoredBaseline) -> Config:
    """Drop a first precision that is the stored baseline's own, as it is in the config of its sweep."""
    listed, stored = listed_precisions(config), listed_precisions(baseline.config)
    if not (listed and stored and listed[0].label == stored[0].label):
        return config
    defining = ArmSettings.stack_options() - {"quantize"}

    def stack(options: Config) -> object:
        precision = listed_precisions(options)[0]
        settings = settings_of(options, precision).model_dump(include=defining)
        model = None if precision.url else absolute_if_local(settings["model"] or "")
        return precision.definition, settings | {"model": model}

    if stack(config) != stack(baseline.config):
        return config
    logger.info("%s is the stored baseline, so it is not played.", listed[0].label)
    declared = declarations(config.checkpoint, [precision.label for precision in listed])
    others = tuple(f"{label}={name}" for label, name in declared.items() if label != listed[0].label)
    return config.model_copy(update={"precisions": config.precisions[1:], "checkpoint": others})


def plan_with_baseline(config: Config, stored: StoredBaseline | None) -> Plan:
    """Plan a sweep. Without --policy, a stored baseline brings the policy that judged its own sweep."""
    plan = plan_sweep(config, stored.reused if stored else None)
    return replace(plan, policy=policy_for(plan.config.policy, stored.run)) if stored else plan
