"""`qagent doctor`: tries each part of a sweep by itself, and goes on after a failure to find the others."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.catalog import find_suites
from qagent_mlflow.envs.command.suite import CommandSuite
from qagent_mlflow.errors import InputError, QagentError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.judge.sandbox import open_sandbox
from qagent_mlflow.plan.arms import Plan, normalize_config, own_precision, plan_arms
from qagent_mlflow.plan.check_results import CheckResult
from qagent_mlflow.plan.preflight import check_registrable, check_suite
from qagent_mlflow.plan.probes import probe_result
from qagent_mlflow.plan.resources import resource_results
from qagent_mlflow.plan.suites import Suites
from qagent_mlflow.plan.task_counts import warn_of_too_few_tasks
from qagent_mlflow.precision.gpus import gpus
from qagent_mlflow.tracking.store import try_store
from qagent_mlflow.workflows.doctor.one_task import one_task_result, trial_results
from qagent_mlflow.workflows.doctor.pilot import PilotRun, Projection, pilot_results, project_sweep, run_pilot


@dataclass
class DoctorReport:
    results: list[CheckResult] = field(default_factory=list)
    projection: Projection | None = None
    # The tasks of each suite that can run, and for qagent_command one on which it calls the model.
    task_counts: dict[str, int] = field(default_factory=dict)
    command_task: str | None = None

    @property
    def failed(self) -> list[CheckResult]:
        return [result for result in self.results if result.status == "failed"]

    def add(self, name: str, text: str) -> None:
        self.results.append(CheckResult(name, "ok", text))

    @contextmanager
    def trying(self, name: str, *, needed: bool = True) -> Iterator[None]:
        try:
            yield
        except QagentError as error:
            self.results.append(CheckResult(name, "failed" if needed else "warning", redact(str(error))))


def doctor(config: Config, *, pilot: bool = False) -> DoctorReport:
    """Run every check. With no model and no suite, only the machine is checked."""
    has_model = bool(config.model or config.base_url or config.precisions)
    if pilot and not (has_model and config.tasks):
        raise InputError(
            "--pilot runs episodes, so it needs a sweep's options: --model, --precisions and --tasks."
        )
    has_suites = bool(config.tasks)
    config, precisions = normalize_config(
        config if has_suites else config.model_copy(update={"tasks": ("qagent_tools_starter",)})
    )
    found = DoctorReport()
    cards = [
        f"{gpu.name}, {gpu.free_bytes / 1e9:.0f} of {gpu.total_bytes / 1e9:.0f} GB free" for gpu in gpus()
    ]
    found.add("GPU", "; ".join(cards) or "No GPU was found. Models run on the CPU, or behind an endpoint.")
    with found.trying("tracking store"):
        found.add("tracking store", f"{try_store(config.experiment)} accepts runs and artifacts.")
    with found.trying("policy"):
        found.add(
            "policy",
            f"{config.policy or 'The default policy'} is valid. Its hash is "
            f"{load_policy(config.policy).hash[:12]}.",
        )
    # A coding suite needs it, and says so itself.
    with found.trying("sandbox", needed=False), closing(open_sandbox(config.coding.sandbox)):
        found.add("sandbox", f"The {config.coding.sandbox} sandbox passed its self-test.")
    for entry in find_suites(config.tasks) if has_suites else ():
        with found.trying(entry.name):
            [planned] = Suites().of(config.model_copy(update={"tasks": (entry.tasks_argument,)}))
            count = found.task_counts[planned.name] = check_suite(planned, config)
            if isinstance(planned.suite, CommandSuite):
                first = run_blocking(planned.suite.try_command())
                found.command_task = first.task_id
                found.results += trial_results(planned.suite, first)
            found.add(entry.name, f"It can run {count} tasks.")
    if has_model:
        with found.trying("precisions"):
            plan = plan_arms(config, precisions or [own_precision(config)], precisions)
            check_registrable(config.register, plan.arms)
            if has_suites and len(found.task_counts) == len(config.tasks):
                warn_of_too_few_tasks(plan, found.task_counts)
            _examine_arms(found, plan, pilot and not found.failed)
    return found


def _examine_arms(found: DoctorReport, plan: Plan, pilot: bool) -> None:
    arms, sound = plan.arms, []
    for arm in arms:
        with found.trying(arm.label):
            arm.backend.check(arm)
            found.add(arm.label, f"It can run on the {arm.backend.name} back end.")
            sound.append(arm)
    found.results += resource_results(sound)
    failed = {result.name for result in found.failed}
    pilot_runs: list[PilotRun] = []
    for arm in (arm for arm in sound if f"{arm.label} fits" not in failed):
        # Without --pilot nothing is quantized. The baseline shows whether the parser and the template fit.
        if pilot or arm.is_endpoint or (arm is arms[0] and not arm.precision.needs_quantizing):
            with found.trying(f"{arm.label} answers"), tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                with arm.backend.start(arm, Path(folder)) as tested:
                    loading = time.monotonic() - started
                    suites = plan.suites.of(arm.settings)
                    found.results.append(probe_result(arm, tested.model, suites))
                    for planned in suites:
                        if arm is arms[0] and found.command_task and planned.suite.kind == "command":
                            with found.trying(f"{arm.label} task"):
                                found.results.append(
                                    one_task_result(tested, arm, planned, found.command_task)
                                )
                    if pilot:
                        pilot_runs.append(run_pilot(tested, arm, suites, loading))
    _attribute_to_quantization(found, arms)
    if pilot_runs:
        policy = plan.gate_policy
        for pilot_run in pilot_runs:
            found.results += pilot_results(pilot_run, policy, is_baseline=pilot_run.run.name == arms[0].label)
        found.projection = project_sweep(pilot_runs, policy) if len(pilot_runs) == len(arms) else None


def _attribute_to_quantization(found: DoctorReport, arms: Sequence[Arm]) -> None:
    """Blame a candidate's failed probe on its quantization if the baseline passed with the same set-up."""
    answers = {
        result.name.removesuffix(" answers"): result
        for result in found.results
        if result.name.endswith(" answers")
    }
    baseline = answers.get(arms[0].label)
    for arm in arms[1:] if baseline and baseline.status == "ok" else ():
        own = answers.get(arm.label)
        if (
            own
            and own.status == "warning"
            and arm.precision.needs_quantizing
            and arm.backend.name == arms[0].backend.name
        ):
            text = f"{own.text} The baseline passes with the same set-up, so the quantization is the cause."
            found.results[found.results.index(own)] = CheckResult(own.name, own.status, text)
