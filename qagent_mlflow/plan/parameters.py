"""The values that a run really used, as MLflow parameters. An option left to its default shows the result."""

import json
import shlex
from collections.abc import Mapping, Sequence

from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.fields import SetByPlan
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.manifest import Manifest

# The suites or the engine have the last word on these, so only the manifest knows their values.
_BUDGETS = ("max_errors", "max_turns", "max_tokens")
_RESOLVED = ("model", "tasks", "limit", "tool_format", *_BUDGETS)


def arm_parameters(arm: Arm, manifest: Manifest | None = None) -> dict[str, str]:
    """Without a manifest, return only what is certain before the model starts."""
    return run_parameters(arm.settings, arm.label, arm.backend.name, manifest)


def run_parameters(
    settings: ArmSettings, label: str, backend: str, manifest: Manifest | None
) -> dict[str, str]:
    found = {key: value for key, value in _given_options(settings).items() if key not in _RESOLVED} | {
        "precision": label,
        "backend": backend,
        "trials": str(settings.trials),
        "seed": str(settings.seed),
        "temperature": f"{sampling_of(settings).temperature:g}",
    }
    if settings.tasks == ("qagent_command",) and settings.temperature is None:
        # The team's agent does its own sampling.
        del found["temperature"]
    if not manifest:
        return found
    suites = manifest.suites
    found["model"] = manifest.weights.model
    found["tool_format"] = manifest.engine.tool_format
    found["tasks"] = ",".join(suites)
    if manifest.orders:
        found["limit"] = "auto"
    else:
        found["limit"] = _by_suite({name: suite.tasks for name, suite in suites.items()})
    for budget in _BUDGETS:
        found[budget] = _by_suite({name: getattr(suite.budgets, budget) for name, suite in suites.items()})
    return found


def shared_parameters(arms: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the parameters that have the same value in all of a sweep's arms."""
    shared = {key: value for parameters in arms for key, value in parameters.items() if key != "precision"}
    return {
        key: value
        for key, value in shared.items()
        if all(parameters.get(key) == value for parameters in arms)
    }


def _given_options(settings: ArmSettings) -> dict[str, str]:
    """Return the options that differ from their defaults, by the dotted names of a config file."""
    found = {}
    given = settings.model_dump(mode="json", exclude=settings.names_with(SetByPlan), exclude_defaults=True)
    for name, value in given.items():
        leaves = {f"{name}.{key}": leaf for key, leaf in value.items()} if isinstance(value, dict) else {}
        for key, leaf in (leaves or {name: value}).items():
            if key in ArmSettings.leaves():
                found[key] = _text(key, leaf)
    return found


def _text(key: str, value: object) -> str:
    if isinstance(value, list):
        return shlex.join(value) if key.endswith((".args", ".command")) else ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def _by_suite(values: Mapping[str, int]) -> str:
    if len(set(values.values())) == 1:
        return str(next(iter(values.values())))
    return ",".join(f"{suite}={value}" for suite, value in values.items())
