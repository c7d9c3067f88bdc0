"""Describes measures and their changes in plain words."""

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference

_NAMES = {
    "success": "Success",
    "failure/wrong_write": "Episodes with a wrong write",
    "failure/missing_write": "Episodes that only missed a write",
    "failure/not_told": "Episodes that only left a fact untold",
    "turns": "Replies",
    "output_tokens": "Output tokens",
    "errors/all": "Tool errors",
    "errors/tool_name": "Wrong tool names",
    "path/one_shot": "One-shot solves",
    "path/loop": "Solves that used the executor",
    "path/verified": "Solves checked and then submitted unchanged",
    "path/repaired": "Solves after a revision",
    "path/unsolved": "Unsolved episodes",
    "submission/asked": "Episodes that had to be asked for the final program",
    "executor/attempted": "Attempted executor calls",
    "executor/valid": "Valid executor calls",
    "executor/revisions": "Revisions of the program",
}
# In a replay, these are shares of decisions and not of episodes.
_REPLAY_NAMES = {
    "success": "Agreement with the recorded replies",
    "agreement/action": "Agreement on calling a tool or writing a message",
    "agreement/tool": "Agreement on the tool",
    "agreement/arguments": "Agreement on the tool and its arguments",
    "ungrounded_ids": "Identifiers that are not in the history",
    "termination/cut_off": "Cut-off replies",
    "termination/empty_reply": "Empty replies",
    "termination/context_overflow": "Histories too long for the context",
}
_PATTERNS = {
    "budget": "Success at an error budget of {}",
    "errors": "{} errors",
    "incidence": "Episodes with {} errors",
    "verdict": "{} verdicts",
    "termination": "Episodes ending in {}",
}


def measure_name(measure: str, *, is_replay: bool = False) -> str:
    group, _, name = measure.partition("/")
    if group == "tool":
        tool, _, inner = name.partition("/")
        return f"{_REPLAY_NAMES[inner]}, in calls of {tool},"
    if is_replay and measure in _REPLAY_NAMES:
        return _REPLAY_NAMES[measure]
    if group == "kind":
        kind, _, inner = name.partition("/")
        return f"{measure_name(inner)} on tasks of the kind {kind}"
    return _NAMES.get(measure) or _PATTERNS[group].format(name)


def level(value: float, *, is_share: bool) -> str:
    return f"{value:.1%}" if is_share else f"{value:.2f}"


def change(value: float, *, is_share: bool) -> str:
    """Format a change with its sign. A share's change is in percentage points."""
    return f"{round(value * 100, 1) + 0.0:+.1f}" if is_share else f"{round(value, 2) + 0.0:+.2f}"


def span(found: Difference) -> str:
    return f"{change(found.low, is_share=found.is_share)} to {change(found.high, is_share=found.is_share)}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def describe(found: Difference, contrast: Contrast) -> str:
    """Return one sentence, without its full stop."""
    arms = contrast.paired.baseline, contrast.paired.candidate
    before, after = (level(value, is_share=found.is_share) for value in (found.baseline, found.candidate))
    if found.is_share:
        size = f"{change(found.difference, is_share=True)} points, 95% interval {span(found)}"
    else:
        if len(arms[0].scored) == len(arms[1].scored):
            before, after = (str(arm.total(found.measure)) for arm in arms)
        else:
            after += " an episode"
        size = f"{change(found.difference, is_share=False)} an episode, 95% interval {span(found)}"
        # With too few events in the baseline, the ratio has no upper bound and says little.
        if (ratio := found.ratio) and ratio.value and ratio.high is not None:
            size = f"{ratio.value:.2f} times as many, 95% interval {ratio.low:.2f} to {ratio.high:.2f}"
    moved = f"went from {before} to {after}" if found.difference else f"stayed at {after}"
    return f"{measure_name(found.measure, is_replay=contrast.paired.is_replay)} {moved} ({size})"
