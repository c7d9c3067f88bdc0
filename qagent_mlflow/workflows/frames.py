"""Runs and comparisons as pandas DataFrames, for notebooks."""

import pandas as pd

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.report import data
from qagent_mlflow.report.comparison import WordedComparison
from qagent_mlflow.store.sources import Source, load_run

_KEY = ["run", "suite", "task_id", "trial"]
_CALL_COLUMNS = [*_KEY, "turn", "caller", "name", "arguments", "result", "error", "raw"]


def episodes_frame(source: Source) -> pd.DataFrame:
    """Return one row for each episode, with a column for each measure. An unscored one has no measures."""
    run = _run(source)
    return pd.DataFrame(
        dict(zip(_KEY, (run.name, *episode.key), strict=True))
        | episode.model_dump(mode="json", include={"reward", "termination", "verdict", "fault"})
        | episode.model_dump(include={"prompt_tokens", "completion_tokens", "seconds"})
        | {"scored": episode.scored}
        | {f"label/{name}": value for name, value in episode.labels.items()}
        | {measure: facts[measure] for measure in facts.columns}
        for episode, facts in zip(run.episodes, run.facts, strict=True)
    )


def tool_calls_frame(source: Source) -> pd.DataFrame:
    """Return one row for each tool call. `turn` is the position of its message in the episode."""
    run = _run(source)
    rows = (
        (
            run.name,
            *episode.key,
            turn,
            message.role,
            call.name,
            call.arguments,
            call.result,
            call.error and call.error.value,
            call.raw,
        )
        for episode in run.episodes
        for turn, message in enumerate(episode.messages)
        for call in message.calls
    )
    return pd.DataFrame(rows, columns=_CALL_COLUMNS)


def comparison_frame(comparison: WordedComparison) -> pd.DataFrame:
    """Return one row for each suite, candidate and measure, as `compare --csv` writes them."""
    return pd.DataFrame(data.all_rows(comparison))


def _run(source: Source) -> Run:
    return source if isinstance(source, Run) else load_run(source)
