"""tau-bench's result files, from its tool-calling, ReAct and Act agents."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.calls import load_json
from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.backends.server.error_causes import Cause, recorded_cause
from qagent_mlflow.episode import UNKNOWN_TASK_HASH, Termination
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.shapes import Count, Fields, Items, Shape, at, parse
from qagent_mlflow.importers.tau import episodes
from qagent_mlflow.importers.tau.episodes import Attempt, Checked, Ending, Setting
from qagent_mlflow.importers.tau.shapes import Call, GoldAction, Reward, TaskId, Text, Turn
from qagent_mlflow.importers.tau.transcript import Exchange, Step, to_steps
from qagent_mlflow.io.json_rows import JsonRow

_API_OUTPUT = "API output:"
_POLICY_TITLE = re.compile(r"^#+ *([\w -]{1,50}?) agent policy", re.IGNORECASE | re.MULTILINE)
_TOOL_WORDS = {
    "airline": re.compile("reservation|flight"),
    "retail": re.compile("order|product|find_user_id"),
}
# tau-bench crashes in these lines on a reply that it cannot parse, which is the model's doing.
_UNPARSED_REPLY = re.compile(
    r'in message_to_action|\baction_parsed\b|action\.kwargs\["content"\]\)\s*[~^ ]*\s*KeyError'
)


class _Result(Shape):
    task_id: TaskId
    trial: Count | None = None
    reward: Reward | None
    traj: Items[Turn]
    task: Fields = at("info.task", default={})
    gold: Items[GoldAction] = at("info.task.actions", default=[])
    # What tau-bench's scoring found. A task with outputs replaces `r_actions` with them.
    actions_reward: float | None = at("info.reward_info.info.r_actions")
    outputs: Fields = at("info.reward_info.info.outputs", default={})
    error: Text = at("info.error", default="")
    traceback: Text = at("info.traceback", default="")


def recognises(row: dict[str, Any]) -> bool:
    return "schema" not in row and "traj" in row


def read(rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
    results = [(row, parse(_Result, row, "a tau-bench result")) for row in rows]
    # An episode that crashed has neither its task nor its policy, so it takes them from the others.
    domains = [_domain(result) for _, result in results]
    usual = next((name for name, _ in Counter(filter(None, domains)).most_common(1)), None)
    suites = [episodes.suite_name("tau1", domain or usual) for domain in domains]
    with_task = {
        (suite, result.task_id): result
        for (_, result), suite in zip(results, suites, strict=True)
        if result.task
    }
    attempts = []
    for (row, result), suite in zip(results, suites, strict=True):
        steps = _with_react_calls(to_steps(result.traj))
        task_hash, checked = UNKNOWN_TASK_HASH, None
        if known := with_task.get((suite, result.task_id)):
            task_hash = episodes.task_hash(result.task or known.task)
            checked = _checked(result, suite.removeprefix("tau1_"), known.gold)
        ending = _ending(result, steps)
        attempts.append(
            Attempt(row, suite, result.task_id, task_hash, result.trial, steps, ending, checked=checked)
        )
    return Imported("tau1", episodes.to_episodes(attempts, Setting(path, rules)))


def _checked(result: _Result, domain: str, gold: Sequence[GoldAction]) -> Checked:
    state_is_right = None if result.actions_reward is None else result.actions_reward == 1
    untold = [fact for fact, told in result.outputs.items() if not told]
    return Checked(domain, [action.model_dump() for action in gold], state_is_right, untold)


def _domain(result: _Result) -> str | None:
    for turn in result.traj:
        if turn.role == "system" and (title := _POLICY_TITLE.search(turn.content)):
            return title[1].lower()
    # The task's own actions come first, because a model can name any tool.
    calls: list[GoldAction | Call] = [
        *result.gold,
        *(call for turn in result.traj for call in turn.tool_calls),
    ]
    return next(
        (name for call in calls for name, words in _TOOL_WORDS.items() if words.search(call.name or "")), None
    )


def _with_react_calls(steps: Iterable[Step]) -> list[Step]:
    """Extract ReAct's calls. It writes a call in its reply, and gets the result as a user message."""
    merged: list[Step] = []
    for step in steps:
        is_output = step.turn.role == "user" and step.turn.content.startswith(_API_OUTPUT)
        if is_output and merged and merged[-1].turn.role == "assistant" and not merged[-1].exchanges:
            written = merged[-1].turn.content.rpartition("Action:")[2].strip()
            call = _react_call(written)
            # `respond` speaks to the user, so what follows it is the user's own text.
            if call.name != "respond":
                output = step.turn.content.removeprefix(_API_OUTPUT).removeprefix(" ")
                merged[-1].exchanges.append(Exchange(call, written, Turn(role="tool", content=output)))
                continue
        merged.append(step)
    return merged


def _react_call(written: str) -> Call:
    # Forks of tau-bench also take an action with a code fence or other text around it.
    with suppress(ValueError):
        return Call.model_validate(load_json(written[written.find("{") : written.rfind("}") + 1]))
    return Call()


def _ending(result: _Result, steps: Sequence[Step]) -> Ending:
    if result.error or result.traceback or not steps:
        if recorded_cause(result.error) is Cause.CONTEXT_OVERFLOW:
            return Ending(Termination.CONTEXT_OVERFLOW, result.reward or 0)
        if _UNPARSED_REPLY.search(result.traceback):
            return Ending(Termination.AGENT_ERROR, result.reward or 0)
        if not result.reward:
            return episodes.unscored(f"tau-bench lost the episode: {result.error or 'it gives no reason.'}")
    if result.reward is None:
        return episodes.unscored("tau-bench recorded no reward.")
    if any(step.turn.role == "user" and "###STOP###" in step.turn.content for step in steps[-1:]):
        return Ending(Termination.USER_STOP, result.reward)
    last_calls = [exchange.call.name for step in steps[-1:] for exchange in step.exchanges]
    stopped = result.reward or "transfer_to_human_agents" in last_calls
    return Ending(Termination.AGENT_STOP if stopped else Termination.MAX_TURNS, result.reward)
