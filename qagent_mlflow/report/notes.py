"""Puts the notes on a run, and on how two runs differ, into words."""

from collections.abc import Iterable
from datetime import UTC, datetime

from qagent_mlflow.analysis import caveats, confounds
from qagent_mlflow.analysis.compare.contrast import TasksLeftOut
from qagent_mlflow.analysis.manifest_diff import SettingChange
from qagent_mlflow.analysis.notes import Note
from qagent_mlflow.analysis.privacy import WITHHELD
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import USER_SIMULATOR, Termination
from qagent_mlflow.manifest import ServerChanges
from qagent_mlflow.play_rules import describe_rule_change
from qagent_mlflow.precision.build_warnings import build_warnings
from qagent_mlflow.report.stack import describe_engine, part_name

_LIMIT_FLAGS = {
    Termination.CUT_OFF: "--max-tokens and --context-length",
    Termination.CONTEXT_OVERFLOW: "--context-length",
}
_STATED_SETTINGS = {
    USER_SIMULATOR: "the user simulator",
    "user_implementation": "the user's implementation",
    "user_guidelines_hash": "the user's guidelines",
    "user_sampling": "the user's sampling",
    "agent_implementation": "the agent implementation",
    "policy_hash": "the domain's policy",
    "agent_sampling": "the agent's sampling",
    "system_prompt_hash": "the system prompt",
}
_SAME_PARSER = "with the same engine, chat template and tool parser"
_DIFFERS = "It differs from the baseline in more than precision"


def caveat_texts(run: Run, baseline: Run | None = None) -> list[str]:
    return [note_line(note) for note in caveats.run_caveats(run, baseline)]


def note_line(note: Note) -> str:
    """Return the note after the name of its suite, if it has one."""
    return f"{note.suite}: {note_text(note)}" if note.suite else note_text(note)


def note_text(note: Note) -> str:
    if isinstance(note, confounds.Confound):
        return _confound(note)
    if isinstance(note, TasksLeftOut):
        return _left_out(note)
    return _about_suite(note) if note.suite else _about_run(note)


def server_changes_text(changes: ServerChanges) -> str:
    sentences = []
    if changes.cut_prompts:
        sentences.append(
            f"The server silently cut the prompt in {changes.cut_prompts} episodes, and may have in others. "
            "Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), and run again in a new --output."
        )
    if len(changes.models) > 1:
        sentences.append(
            f"The served model changed during the run: replies came from {' and '.join(changes.models)}. "
            "Pin the endpoint to one model, and run again in a new --output."
        )
    return " ".join(sentences)


def rule_changes_text(changes: Iterable[SettingChange]) -> str:
    return "; ".join(describe_rule_change(change.key, change.first, change.second) for change in changes)


def played_between(first: float, last: float) -> str:
    """Return a phrase such as "on 2027-01-02 at 13:05 UTC"."""
    start, end = (
        datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d at %H:%M") for moment in (first, last)
    )
    return f"on {start} UTC" if start == end else f"between {start} and {end} UTC"


def _about_run(note: Note) -> str:
    match note:
        case caveats.Incomplete(played, planned, None):
            return f"The run is incomplete: it has {played} of {planned} episodes."
        case caveats.Incomplete(played, planned, reason):
            return (
                f"The run was stopped early, with {played} of {planned} episodes, so its figures may "
                f"overstate the damage. {reason}"
            )
        case caveats.Reused(reused, episodes, first, last):
            which = "Its episodes" if reused == episodes else f"{reused:,} of its {episodes:,} episodes"
            return f"{which} are reused. They were played {played_between(first, last)}."
        case caveats.Resumed(began, resumed):
            return f"The run began at {began} and was resumed at {resumed}."
        case caveats.BuildWarning(weights):
            return " ".join(build_warnings(weights.quantization, weights.build_check))
        case caveats.ServerChanged(changes):
            return server_changes_text(changes)
    raise TypeError(f"{note!r} has no wording.")


def _about_suite(note: Note) -> str:
    match note:
        case caveats.DataNote(text):
            return text
        case caveats.SkippedTasks(tasks):
            return f"these problems cannot be judged and were skipped: {', '.join(tasks)}."
        case caveats.MissingListedTasks(played, listed):
            return f"the run has only {played} of the {listed} tasks that its file lists."
        case caveats.Unscored(unscored, episodes):
            return f"{unscored} of {episodes} episodes are unscored, and are left out of every rate."
        case caveats.UnscoredCause(count, None):
            return f"{count} more are unscored for rarer causes, which the episodes' `fault` fields give."
        case caveats.UnscoredCause(count, cause):
            return f"{count} unscored: {cause}"
        case caveats.ParserDebris(count, example, parser_works):
            cause = "Check the server's tool parser before you blame the weights."
            if parser_works:
                cause = (
                    f"The baseline has none {_SAME_PARSER}, so this candidate writes the format differently."
                )
            return (
                f"{count} unknown_tool errors have a leftover of the call format in the tool's name, as in "
                f"{example!r:.60}. {cause}"
            )
        case caveats.NearlyAllMalformed(parser_works=True):
            return (
                f"nearly every call is malformed. The baseline's calls parse {_SAME_PARSER}, so the fault is "
                "in what this candidate writes."
            )
        case caveats.NearlyAllMalformed():
            return (
                "nearly every call is malformed. Check that --tool-format and the tool parser fit the model."
            )
        case caveats.UnclassifiedError(error) if error.message == WITHHELD:
            return (
                f"an error of {error.tool}, seen {error.count} times, fits no error channel and counts as "
                "`other`. Its text is private, and is only in episodes.jsonl in the run's output folder."
            )
        case caveats.UnclassifiedError(error):
            return (
                f"this error of {error.tool}, seen {error.count} times, fits no error channel and counts as "
                f"`other`: {error.message}"
            )
        case caveats.OftenAtLimit(ending, share):
            flag = _LIMIT_FLAGS[ending]
            return f"{share:.0%} of episodes ended in {ending}. If the limit is too low, raise {flag}."
    raise TypeError(f"{note!r} has no wording.")


def _confound(note: confounds.Confound) -> str:
    match note:
        case confounds.OtherModel(baseline, candidate, is_endpoint):
            what = "Its endpoint serves" if is_endpoint else "Its model is"
            return f"{what} {candidate}, and the baseline is {baseline}."
        case confounds.OtherRules(change):
            what = describe_rule_change(change.key, change.second, change.first)
            return f"It was played by other rules than the baseline: {what}."
        case confounds.OtherEngine(baseline_engine, candidate_engine):
            engines = f"{describe_engine(candidate_engine)} against {describe_engine(baseline_engine)}"
            return f"{_DIFFERS}: the engine ({engines}), with its own parsers and settings."
        case confounds.HiddenTemplate():
            return "The endpoint does not reveal its chat template, which may differ from the other run's."
        case confounds.UnrecordedSettings(keys):
            parts = ", ".join(dict.fromkeys(map(part_name, keys)))
            return f"Only one of the two runs records these, so they could differ: {parts}."
        case confounds.OtherSetting(change):
            return f"{_DIFFERS}: {change.key}{_values(change)}."
        case confounds.OtherStatedSetting(suite, change):
            return f"{_DIFFERS}: in {suite}, {_STATED_SETTINGS.get(change.key, change.key)}{_values(change)}."
    raise TypeError(f"{note!r} has no wording.")


def _values(change: SettingChange) -> str:
    return "" if change.key.endswith("_hash") else f" ({change.second!r} against {change.first!r})"


def _left_out(note: TasksLeftOut) -> str:
    counts = (
        (note.only_baseline, f"only in {note.baseline}"),
        (note.only_candidate, f"only in {note.candidate}"),
        (note.changed, "with the same id and other content"),
        (note.unscored, "that one run could not score"),
    )
    left_out = ", ".join(f"{count} {why}" for count, why in counts if count)
    return f"{note.compared} tasks are compared. Left out: {left_out}."
