"""Decides on two runs, and writes the files. Two files need no store, so MLflow is imported only for one."""

from functools import partial
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.writing import write_output
from qagent_mlflow.report import gate as report
from qagent_mlflow.store.policies import judge_stored, policy_for
from qagent_mlflow.store.sources import Source, is_version, load_runs
from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run
from qagent_mlflow.workflows.gate.result import Gate, completed


def gate(
    baseline: Source,
    candidate: Source,
    *,
    policy: str | Path | None = None,
    version: str | None = None,
    promote: str | None = None,
    checkpoint: str | None = None,
    error_rules: str | Path | None = None,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    html: str | Path | None = None,
) -> Gate:
    """Gate a candidate. If the candidate or `version` is a registered version, it is tagged with the verdict.

    `checkpoint` declares the weights behind a candidate that was an endpoint.
    """
    if version and is_version(candidate):
        raise InputError("The candidate is a version already. Leave out --version.")
    target = str(candidate) if is_version(candidate) else version
    if (promote or checkpoint) and not target:
        raise InputError(
            f"--{'promote' if promote else 'checkpoint'} needs a registered version. "
            "Give models:/NAME/NUMBER as the candidate, or as --version."
        )
    # A fault in the file is reported before any run is downloaded.
    load_policy(policy)
    files = partial(_save, junit=junit, markdown=markdown, html=html)
    if target:
        from qagent_mlflow.workflows.gate.versions import VersionGate

        of_version = VersionGate(target, promote, checkpoint)
        result = of_version.decide(baseline, candidate if version else None, policy, error_rules)
        # The files come before the registry, so that a bad path leaves it as it was.
        files(result)
        return of_version.record(result)
    runs = load_runs([baseline, candidate], error_rules)
    decision = judge_stored(runs[0], runs[1], policy_for(policy, runs[0], runs[1:]))
    result = Gate(completed(decision, [baseline, candidate]))
    files(result)
    if not is_under_mlflow_run():
        return result
    from qagent_mlflow.workflows.gate.gate_run import log_gate

    return log_gate(result, None)[0]


def _save(
    result: Gate, junit: str | Path | None, markdown: str | Path | None, html: str | Path | None
) -> None:
    if junit:
        write_output(Path(junit), report.junit(result.decision))
    if markdown:
        write_output(Path(markdown), report.markdown(result.decision, result.release))
    if html:
        result.conclusion.save_report(Path(html), to_share=True)
