"""The file in which a sweep hands one arm to the child process that plays it, and the child's answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from pydantic import BaseModel

from qagent_mlflow.analysis.gate.policy import restore_policy
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.backends.selection import choose_backend
from qagent_mlflow.config.fields import PerArm
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import save_file
from qagent_mlflow.io.redact import reason_of
from qagent_mlflow.io.text import read_text
from qagent_mlflow.manifest import StoredPolicy
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.role import Role


class _ArmFile(BaseModel):
    output: Path
    # The options that the child's run stores, from which `qagent evaluate` can play the arm again.
    config: Config
    model: str | None
    policy: StoredPolicy
    tried: int
    is_paced: bool
    # The fields of Arm, without the back end, which the child chooses on its own share of the hardware.
    precision: Precision
    settings: ArmSettings
    role: Role | None
    baseline_dtype: str | None
    declared_checkpoint: str | None
    early_stopping: EarlyStopping | None
    seen_scenarios: tuple[tuple[str, str], ...]


class ChildReport(BaseModel):
    """What a child tells the sweep, which logs it to MLflow."""

    # Whether the arm's folder is known to hold this run, so that its episodes may be uploaded.
    has_begun: bool = False
    error: str | None = None
    was_interrupted: bool = False


_ARM_FIELDS = [field.name for field in fields(Arm) if field.name != "backend"]


def write_arm_file(path: Path, plan: Plan, arm: Arm, output: Path, *, is_paced: bool) -> None:
    stored = _ArmFile(
        output=output,
        config=_own_config(plan.config, arm),
        model=plan.model,
        policy=plan.gate_policy.stored,
        tried=plan.tried,
        is_paced=is_paced,
        **{name: getattr(arm, name) for name in _ARM_FIELDS},
    )
    save_file(path, stored.model_dump_json(indent=2) + "\n")
    _save_report(path, ChildReport())


def read_arm_file(path: Path) -> tuple[Plan, Path, bool]:
    """Return the plan of the one arm, its output folder, and whether its sweep sets its pace."""
    stored = _ArmFile.model_validate_json(read_text(path, "arm file"))
    backend = choose_backend(stored.precision, stored.settings)
    arm = Arm(backend=backend, **{name: getattr(stored, name) for name in _ARM_FIELDS})
    plan = Plan(stored.config, [arm], stored.model, restore_policy(stored.policy), tried=stored.tried)
    return plan, stored.output, stored.is_paced


def read_report(path: Path) -> ChildReport:
    """Return what the child that plays this arm file has reported so far."""
    return ChildReport.model_validate_json(read_text(_report_file(path), "child's report"))


@contextmanager
def reporting(path: Path) -> Iterator[Callable[[], None]]:
    """Report an error of the block to the sweep. Yield the function that reports the beginning of play."""
    report = ChildReport()

    def report_beginning() -> None:
        report.has_begun = True
        _save_report(path, report)

    try:
        yield report_beginning
    except BaseException as error:
        report.error, report.was_interrupted = reason_of(error), isinstance(error, KeyboardInterrupt)
        # The error may be a full disk. The child prints it in any case.
        with suppress(RunError):
            _save_report(path, report)
        raise


def _save_report(path: Path, report: ChildReport) -> None:
    save_file(_report_file(path), report.model_dump_json() + "\n")


def _report_file(path: Path) -> Path:
    return path.with_suffix(".report")


def _own_config(sweep: Config, arm: Arm) -> Config:
    # What an arm may set for itself is in its entry of `precisions`.
    shared = {name: getattr(sweep, name) for name in ArmSettings.names_with(PerArm)}
    if sweep.limit == "auto" and arm.settings.orders:
        shared["limit"] = "auto"
    # The sweep logs the traces, once it knows on which tasks the arms differ.
    return Config(
        **(dict(arm.settings) | shared), precisions=sweep.precisions, checkpoint=sweep.checkpoint, traces=0
    )
