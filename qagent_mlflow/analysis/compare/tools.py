"""A replay's contrast by tool. A mean over all calls can hide a rare tool that has stopped working."""

from dataclasses import dataclass

from qagent_mlflow.analysis.compare.differences import Difference, difference
from qagent_mlflow.analysis.measures.lookup import measure_named, names_within, tool_measure, tools_in
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Paired


@dataclass(frozen=True)
class ToolAgreement:
    tool: str
    # The conversations in which the recording calls the tool, and both runs' replies are whole.
    conversations: int
    # By measure, such as `agreement/arguments`. Each difference is named `tool/TOOL/MEASURE`.
    differences: dict[str, Difference]


def results_by_tool(paired: Paired) -> list[ToolAgreement]:
    """Return each tool's differences, the largest loss first.

    The tools are one member of Holm's family, and are corrected among themselves by Bonferroni.
    """
    tools, results = tools_in(paired.measures), []
    measures = [name for name in names_within(Grouping.TOOL) if measure_named(name).compared]
    for tool in tools:
        result = ToolAgreement(tool, int(paired.scored_on(tool_measure(tool)).sum()), {})
        for measure in measures:
            name = tool_measure(tool, measure)
            found = result.differences[measure] = difference(name, *paired.observed(name), owner=paired)
            found.p = min(1.0, found.p * len(tools) * len(measures))
            found.member = found.member and (paired, "tools")
        results.append(result)
    return sorted(
        results, key=lambda result: (result.differences["agreement/arguments"].difference, result.tool)
    )
