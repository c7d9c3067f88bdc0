"""One episode in one of tau2's environments."""

import itertools
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from qagent_mlflow.agent.protocols import Environment, Reaction, Score, Task, Tool, ToolResult
from qagent_mlflow.analysis.error_text import classify
from qagent_mlflow.envs.tau2 import calculator, criteria, judge
from qagent_mlflow.envs.tau2.briefing import DONE
from qagent_mlflow.envs.tau2.failure import explain_tau_failure
from qagent_mlflow.envs.tau2.process import PLAYER, SCORER
from qagent_mlflow.envs.users.helper import HelperModel
from qagent_mlflow.envs.users.llm import LlmUser
from qagent_mlflow.envs.users.user import Ticket, User
from qagent_mlflow.episode import UNSCORABLE, Channel, Message, ToolCall
from qagent_mlflow.errors import FinalFault

_NUMBERS = itertools.count()
# Episodes whose databases the worker may drop. A finalizer can run anywhere, so it only leaves a note.
_ENDED: deque[int] = deque()


@dataclass(frozen=True)
class Setting:
    """What all of a suite's episodes share."""

    domain: str
    # tau2's own solo mode, which only telecom has.
    solo: bool
    user_tools: tuple[Tool, ...]
    user_model: HelperModel | None
    judge_model: HelperModel | None
    max_errors: int


class Tau2Environment(Environment):
    def __init__(self, setting: Setting, task: Task) -> None:
        self._setting = setting
        self._task = task.content["task"]
        self._number = next(_NUMBERS)
        # Only calls that reached tau2: its evaluator replays them, and expects the same results.
        self._steps: list[dict[str, Any]] = []
        self._stopped = False
        self._user: User = Ticket(task.prompt)
        if setting.user_model:
            self._user = LlmUser(setting.user_model, task.prompt, setting.user_tools, self._users_call)
        # An episode that the set-up fails is never scored.
        self._release = weakref.finalize(self, _ENDED.append, self._number)

    async def start(self, task: Task) -> Message:
        if reason := task.labels.get(UNSCORABLE):
            raise FinalFault(reason)
        await PLAYER.ask(
            "open",
            episode=self._number,
            domain=self._setting.domain,
            solo=self._setting.solo,
            task=self._task,
            ended=[_ENDED.popleft() for _ in range(len(_ENDED))],
        )
        return await self._user.start()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if self._setting.solo and name == DONE.name:
            self._stopped = True
            return ToolResult("The ticket is closed.", ends=True)
        if name == "calculate" and calculator.is_too_large(arguments["expression"]):
            return ToolResult(
                f"Error: an exponent must be a plain number up to {calculator.LARGEST_EXPONENT}, "
                "and powers cannot be nested.",
                Channel.BAD_ARGUMENTS,
            )
        return await self._run("assistant", name, arguments)

    async def respond(self, text: str) -> Reaction:
        reaction = await self._user.respond(text)
        self._stopped = reaction.ending is not None
        return reaction

    async def score(self, messages: Sequence[Message]) -> Score:
        self._release()
        setting = self._setting
        errors = sum(call.error is not None for message in messages for call in message.calls)
        succeeded = [step["call"] for step in self._steps if not step["response"]["error"]]
        gold = self._task["evaluation_criteria"]["actions"] or []
        explain = partial(explain_tau_failure, setting.domain, gold, succeeded)
        if not self._stopped or errors >= setting.max_errors:
            return Score(0, failure=explain(state_is_right=None))
        checked = await SCORER.ask(
            "score",
            domain=setting.domain,
            solo=setting.solo,
            task=criteria.for_scoring(self._task, succeeded),
            steps=self._steps,
            said=[text for each in messages if each.role == "assistant" and (text := each.spoken)],
        )
        reward = checked.pop("reward")
        if reward and (assertions := criteria.judged_assertions(self._task)):
            assert setting.judge_model, "such a task is labelled unscorable"
            reward *= await judge.all_hold(setting.judge_model, assertions, messages)
        return Score(reward, failure=explain(**checked))

    async def _users_call(self, call: ToolCall) -> ToolResult:
        if not isinstance(call.arguments, dict):
            return ToolResult("Error: the arguments must be a JSON object.", Channel.BAD_ARGUMENTS)
        return await self._run("user", call.name or "", call.arguments)

    async def _run(self, requestor: str, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        call = {"requestor": requestor, "name": name, "arguments": dict(arguments)}
        response = await PLAYER.ask("call", episode=self._number, call=call)
        self._steps.append({"call": call, "response": response})
        text = response["content"]
        # The loop has already refused an agent's call to one of the user's tools.
        return ToolResult(text, classify(text, tool=name, user_tools=()) if response["error"] else None)
