"""Plain names for the measures and failures that the report's tables and links name by their keys."""

from qagent_mlflow.analysis.compare.shifts import WRONG_OUTCOME
from qagent_mlflow.analysis.measures.lookup import find_measure
from qagent_mlflow.episode import Channel, SuiteKind, Verdict
from qagent_mlflow.report.page.failures import VERDICTS
from qagent_mlflow.report.page.writes import MISSING_WRITE, WRONG_WRITE
from qagent_mlflow.report.wording import measure_name

CHANNELS = {
    Channel.MALFORMED_CALL: "the call does not parse",
    Channel.UNKNOWN_TOOL: "no such tool exists",
    Channel.WRONG_SIDE_TOOL: "only the user has this tool",
    Channel.BAD_ARGUMENTS: "the arguments are missing, extra or of the wrong type",
    Channel.ENTITY_NOT_FOUND: "the record that it names does not exist",
    Channel.RULE_VIOLATION: "the domain's state or policy refuses it",
    Channel.OTHER: "it failed in another way",
    Channel.USER_SIDE: "the simulated user made this call, so it is not the agent's error",
}
FAILED_BY = "failed_by/"
WRITE_CAUSES = (WRONG_WRITE, MISSING_WRITE)


def plain_name(measure: str, kind: SuiteKind) -> str | None:
    """Return None for a row of a table that is not a measure."""
    if measure.startswith(FAILED_BY):
        return f"Failures by {failure_name(measure.removeprefix(FAILED_BY)).lower()}"
    return measure_name(measure, kind).rstrip(",") if find_measure(measure) else None


def failure_name(kind: str) -> str:
    if kind in Verdict.__members__:
        return VERDICTS[Verdict(kind)][0]
    return "A normal ending with the wrong outcome" if kind == WRONG_OUTCOME else f"Ending in {kind}"
