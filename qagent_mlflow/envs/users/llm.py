"""A user played by a language model."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from qagent_mlflow.agent.formats import Native
from qagent_mlflow.agent.protocols import Briefing, Reaction, Tool, ToolResult, Turn
from qagent_mlflow.envs.users.hearing import hear
from qagent_mlflow.envs.users.helper import HelperModel
from qagent_mlflow.envs.users.user import users_call
from qagent_mlflow.episode import Message, Termination, ToolCall
from qagent_mlflow.errors import SetupFault
from qagent_mlflow.io.hashing import content_hash

# Runs one of the user's tools. The name may be any that the model made up.
RunTool = Callable[[ToolCall], Awaitable[ToolResult]]

INSTRUCTIONS = """\
You play a customer who has contacted a company's support agent. Stay in that role.
- Write one short message at a time, as a customer would.
- Follow the scenario. Give a detail only when the agent asks for it, and never invent one.
- If you have tools, they are things that you can do yourself. Use them when the agent asks you to, and say \
what you see.
- After you agree to something, wait until the agent says that it is done.
- When everything in the scenario is done, or finally refused, reply with only ###STOP###.

Scenario:
"""
_GREETING = "Hello, how can I help you?"
_STOP = re.compile(r"###(STOP|TRANSFER|OUT-OF-SCOPE)###")
# Not "Yes, that is all", and not a request about the conversation's end.
_GO_AHEAD = re.compile(
    r"^\W*yes\W*$|^\W*(yes|sure|ok(ay)?)\b(?!.*\b(that'?s|that is|that will be) (all|everything|it)\b)"
    r"|\b(proceed|go ahead|i confirm)\b",
    re.IGNORECASE,
)
_TAKES_LEAVE = re.compile(
    r"^\W*no\b|\b(that.?s|that is|that will be) (all|everything)\b|bye\b", re.IGNORECASE
)
_REMINDER = "\n\n(Write the customer's next message now. It must not be empty.)"
_FAILED = "I tried, and I cannot get that to work."
_MOST_HELD_STOPS = 3
_MOST_TOOL_ROUNDS = 20
_MOST_EMPTY_REPLIES = 2


def describe(model: HelperModel) -> str:
    return f"llm:{model.name}:{content_hash(INSTRUCTIONS)[:8]}"


def _expects_action(agent_said: str, answer: str) -> bool:
    if _GO_AHEAD.search(answer):
        return True
    heard = hear(agent_said)
    return bool(answer and (heard.proposals or heard.requests) and not _TAKES_LEAVE.search(answer))


class LlmUser:
    def __init__(
        self, model: HelperModel, scenario: str, tools: tuple[Tool, ...] = (), run_tool: RunTool | None = None
    ) -> None:
        self._model = model
        self._format = Native(Briefing(INSTRUCTIONS + scenario, tools))
        self._run_tool = run_tool
        # From the simulator's side: it is the assistant, and the agent is its user.
        self._turns = list(self._format.preamble)
        self._held_stops = 0

    async def start(self) -> Message:
        message = await self._speak(_GREETING)
        if not (text := _STOP.sub("", message.content).strip()):
            raise SetupFault("the user model ended the conversation before it began")
        return message.model_copy(update={"content": text})

    async def respond(self, text: str) -> Reaction:
        message = await self._speak(text)
        if not _STOP.search(message.content):
            return Reaction(message)
        rest = _STOP.sub("", message.content).strip()
        # Simulators often stop in the breath in which they agree, before the agent can act.
        if self._held_stops < _MOST_HELD_STOPS and _expects_action(text, rest):
            self._held_stops += 1
            self._turns[-1] = replace(self._turns[-1], content=rest)
            return Reaction(message.model_copy(update={"content": rest, "raw": message.content}))
        return Reaction(message, Termination.USER_STOP)

    async def _speak(self, heard: str) -> Message:
        self._turns.append(Turn("user", heard))
        made: list[ToolCall] = []
        empty = 0
        for _ in range(_MOST_TOOL_ROUNDS):
            reply = await self._model.ask(self._turns, self._format.tools, seed=empty)
            calls = self._format.read(reply) if self._format.tools else []
            if not calls and not reply.content.strip():
                if (empty := empty + 1) > _MOST_EMPTY_REPLIES:
                    raise SetupFault("the user model keeps sending empty messages")
                # A greedy model would answer the same prompt with the same silence.
                self._turns[-1] = replace(self._turns[-1], content=self._turns[-1].content + _REMINDER)
                continue
            results = tuple([await self._run(call) for call in calls])
            self._turns += self._format.show(reply.model_copy(update={"calls": results}))
            if not calls:
                return Message(role="user", content=reply.content, calls=tuple(made))
            made += results
        if any(call.error for call in made):
            # A fault would take these errors out of the budget.
            self._turns.append(Turn("assistant", _FAILED))
            return Message(role="user", content=_FAILED, calls=tuple(made))
        raise SetupFault("the user model keeps calling tools and says nothing")

    async def _run(self, call: ToolCall) -> ToolCall:
        if call.error or self._run_tool is None:
            return users_call(call, call.result or "Error: you have no tools.", failed=True)
        outcome = await self._run_tool(call)
        return users_call(call, outcome.result, failed=outcome.error is not None)
