"""Every shell command that qagent suggests, written from the records that say what to do."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.next_step import PlayAnew, Resume, next_steps
from qagent_mlflow.analysis.run import Origin
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import BASELINE_CONFIG_FILE, CONFIG_FILE


class Purpose(Enum):
    """Why a command is suggested. Each value follows the word "To"."""

    PROMOTE = "make {candidate} the champion"
    GATE_IN_CI = "gate {candidate} in CI"
    SEARCH = "find the smallest checkpoint that passes"
    TRY_EIGHT_BITS = "try 8 bits alone"
    TRY_REPAIR = "see whether a prompt repairs the new errors"
    MEASURE_NOISE = "see whether the set-up's own noise could cause such a FAIL"
    SEE_CHECKS = "see every check behind the FAIL"


@dataclass(frozen=True)
class Suggestion:
    """One of qagent's commands that a workflow suggests to run next."""

    purpose: Purpose
    command: str
    arguments: Sequence[object] = ()
    # By the flag's name. True is a switch, and a value of None is left out.
    options: Mapping[str, object] = field(default_factory=dict)
    candidate: str = ""


@dataclass(frozen=True)
class Step:
    """What to do next. The purpose follows the word "To", as in "decide q4_0"."""

    purpose: str
    command: str

    def __str__(self) -> str:
        return f"To {self.purpose}, run: {self.command}"


def step_of(suggestion: Suggestion) -> Step:
    line = qagent_command(suggestion.command, *suggestion.arguments, **suggestion.options)
    return Step(suggestion.purpose.value.format(candidate=suggestion.candidate), line)


def qagent_command(command: str, *arguments: object, **options: object) -> str:
    words = ["qagent", command, *map(str, arguments)]
    for name, value in options.items():
        if value is True:
            words.append(f"--{name.replace('_', '-')}")
        elif value is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def next_commands(decision: Decision) -> list[str]:
    """Return the commands that would turn an INCONCLUSIVE into a verdict."""
    commands = []
    for step in next_steps(decision):
        commands += [resume_command(step.origin)] if isinstance(step, Resume) else _play_anew(step)
    return list(dict.fromkeys(commands))


def resume_command(origin: Origin) -> str:
    if origin.folder:
        return again_command(origin, output=origin.folder)
    return qagent_command(origin.command, resume=origin.run_id)


def again_command(origin: Origin, **options: object) -> str:
    """Return the command that starts a run afresh from its stored config, with further options."""
    return _with_stored_config(origin, origin.command, CONFIG_FILE, {"precision": origin.precision}, options)


def alias_command(name: str, alias: str, number: str) -> str:
    """Return the command that puts an alias on a version. MLflow's own CLI has none."""
    call = f"set_registered_model_alias({', '.join(map(json.dumps, (name, alias, number)))})"
    return shlex.join(["python", "-c", f"import mlflow; mlflow.MlflowClient().{call}"])


def _play_anew(step: PlayAnew) -> list[str]:
    limit = ",".join(f"{suite}={count}" for suite, count in step.tasks.items())
    options = {"seed": step.seed, "limit": limit, "trials": step.trials, "temperature": step.temperature}
    sweep = step.origins[1]
    if not sweep.reuses_baseline:
        return [again_command(origin, **options) for origin in step.origins]
    # A stored baseline has only its own tasks, so it must play the new ones first.
    folder = f"qagent-runs/baseline-{content_hash([str(sweep.folder or sweep.run_id), options])[:8]}"
    baseline = _with_stored_config(sweep, "evaluate", BASELINE_CONFIG_FILE, {}, options | {"output": folder})
    return [f"{baseline} && {again_command(sweep, **options, baseline=folder)}"]


def _with_stored_config(
    origin: Origin, command: str, name: str, first: Mapping[str, object], last: Mapping[str, object]
) -> str:
    if origin.folder:
        return qagent_command(command, **first, config=origin.folder / name, **last)
    folder = f"qagent-runs/config-{str(origin.run_id)[:8]}"
    download = (
        f"mlflow artifacts download --run-id {origin.run_id} --artifact-path {name} --dst-path {folder}"
    )
    return f"{download} && {qagent_command(command, **first, config=f'{folder}/{name}', **last)}"
