"""A replay's contrast by tool. A mean over all calls can hide a rare tool that has stopped working."""

from dataclasses import dataclass

from qagent_mlflow.analysis.compare.differences import Difference, difference
from qagent_mlflow.analysis.compare.paired import Paired
from qagent_mlflow.analysis.replay.measures import TOOL_MEASURES, tool_measure, tools_in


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
    for tool in tools:
        result = ToolAgreement(tool, int(paired.applies(tool_measure(tool)).sum()), {})
        for measure in TOOL_MEASURES:
            name = tool_measure(tool, measure)
            found = result.differences[measure] = difference(name, *paired.by_scenario(name), owner=paired)
            found.p = min(1.0, found.p * len(tools) * len(TOOL_MEASURES))
            found.member = found.member and (paired, "tools")
        results.append(result)
    return sorted(results, key=lambda each: (each.differences["agreement/arguments"].difference, each.tool))
