"""Replays one conversation: at each decision, the model gets the recorded history and replies once."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.prefixes import shared_length
from qagent_mlflow.agent.protocols import Briefing, Environment, LoopRules, Score, Tool, ToolResult
from qagent_mlflow.backends.chat.reasoning import split_reasoning
from qagent_mlflow.backends.server.http import Refused
from qagent_mlflow.envs.call_checks import NOT_RUN, UnusableSchema, check_call
from qagent_mlflow.envs.replay.agreement import Decision
from qagent_mlflow.envs.replay.arguments import Marks
from qagent_mlflow.envs.replay.written_calls import call_reader, written_calls
from qagent_mlflow.episode import Message, Termination, ToolCall
from qagent_mlflow.errors import FinalFault, SetupFault
from qagent_mlflow.traffic.conversation import Thread

# With these, a server says that it cannot take this request, and not that it is down or busy.
_REFUSALS = (400, 413, 422, 500)
_HTTP_STATUS = re.compile(r"HTTP \d{3}")


class ReplayEnvironment(Environment):
    def __init__(
        self, threads: Sequence[tuple[Thread, bool]], marks: Marks, call_tag: str, *, private: bool
    ) -> None:
        """Each thread comes with whether its tools are the real ones, and not inferred from its calls."""
        self._threads = threads
        self._marks = marks
        self._call_tag = call_tag
        self._private = private
        self._tools: dict[str, Tool] = {}
        self._has_schemas = True
        self._read_calls: Callable[[str], tuple[ToolCall, ...]] = written_calls
        self._used_tools = {name for thread, _ in threads for name in _called_tools(thread)}

    async def direct(self, agent: Agent, messages: list[Message], seed: int) -> Termination:
        try:
            earlier: Sequence[Message] = ()
            for thread, has_schemas in self._threads:
                history = self._history(thread)
                self._tools, self._has_schemas = _tools_of(thread), has_schemas
                self._read_calls = call_reader(thread)
                await self._replay(agent, thread, history, shared_length(earlier, history), messages, seed)
                # The next thread does not extend this one, which a server's token counts would have to show.
                agent.model.forget(self)
                earlier = history
        except SetupFault as fault:
            if isinstance(fault, FinalFault):
                raise
            refused = ("messages",) if isinstance(fault, Refused) and fault.status in _REFUSALS else ()
            if self._private or refused:
                text = f"The request failed: {fault}"
                messages.append(Message(role="system", content=text, refused_fields=refused))
            if not self._private:
                raise
            raise SetupFault(_without_quotes(fault)) from None
        endings = {message.replayed.ending for message in messages if message.replayed}
        # The episode has a decision's ending only if every decision has it.
        shared_ending = endings.pop() if len(endings) == 1 else None
        return shared_ending or Termination.AGENT_STOP

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            return check_call(self._tools, name, arguments, has_schemas=self._has_schemas)
        except UnusableSchema:
            self._has_schemas = False
            return NOT_RUN

    def recording(self) -> tuple[Briefing, list[Message]]:
        """Return the longest thread as the model is shown it, with the recorded replies."""
        thread = max((thread for thread, _ in self._threads), key=lambda thread: len(thread.messages))
        return Briefing(thread.system, tuple(_tools_of(thread).values())), self._history(thread)

    async def score(self, messages: Sequence[Message]) -> Score:
        decisions = [message.replayed.agrees for message in messages if message.replayed]
        return Score(sum(decisions) / len(decisions))

    async def _replay(
        self, agent: Agent, thread: Thread, history: list[Message], known: int, out: list[Message], seed: int
    ) -> None:
        """Append the thread to `out`, with the model's replies in place of the recorded ones.

        Its first `known` messages are there already, from the thread before it.
        """
        # The agent's own system prompt is empty, unless it is a repair prompt.
        system = "\n\n".join(filter(None, [thread.system, agent.system]))
        briefing = Briefing(system, tuple(self._tools.values()), rules=LoopRules(checks_calls=False))
        one_reply = agent.budgets.model_copy(update={"max_turns": 1})
        if system:
            out.append(Message(role="system", content=system))
        seen = f"{system}\n{json.dumps(thread.tools, ensure_ascii=False)}".casefold()
        for position, recorded in enumerate(history):
            if position in thread.decisions:
                reference = await self._as_reference(recorded)
                fields = {**thread.fields.get(position, {}), **agent.request_fields}
                decision = Decision(reference, self._tools, self._marks, seen, fields, self._used_tools)
                briefed = agent.briefed(replace(briefing, request_fields=fields), one_reply)
                reply = await self._ask(briefed, history[:position], seed + len(out))
                if reply and reference.calls and not (recorded.calls or reply.calls or reply.cut_off):
                    # The agent's own code reads its calls from the text, so the model may write them there.
                    reply = await self._as_reference(reply)
                replayed = decision.judge(reply).model_copy(update={"has_schemas": self._has_schemas})
                reply = reply or Message(role="assistant", content="")
                out.append(reply.model_copy(update={"replayed": replayed}))
            elif position >= known:
                out.append(recorded)
            seen += _text_of(recorded).casefold()

    async def _ask(self, agent: Agent, history: list[Message], seed: int) -> Message | None:
        if await agent.converse(self, history, seed) is Termination.CONTEXT_OVERFLOW:
            return None
        reply = history[-1]
        if self._tools or reply.cut_off:
            return reply
        return reply.model_copy(update={"calls": self._read_calls(reply.content)})

    async def _as_reference(self, recorded: Message) -> Message:
        """Give the recorded calls the errors that the model's would get, so that equal calls agree."""
        if not self._tools:
            return recorded.model_copy(update={"calls": recorded.calls or self._read_calls(recorded.content)})
        written = (call for call in self._read_calls(recorded.content) if not call.error)
        calls = [
            call.model_copy(update={"error": (await self.call(call.name or "", call.arguments)).error})
            if isinstance(call.arguments, dict)
            else call
            for call in recorded.calls or written
        ]
        return recorded.model_copy(update={"calls": tuple(calls)})

    def _history(self, thread: Thread) -> list[Message]:
        return [self._as_shown(message, position) for position, message in enumerate(thread.messages)]

    def _as_shown(self, message: Message, position: int) -> Message:
        if message.role != "assistant":
            return message
        reasoning, content = split_reasoning(message.content)
        calls = tuple(self._call_as_shown(call, position, at) for at, call in enumerate(message.calls))
        return message.model_copy(
            update={"content": content, "reasoning": message.reasoning or reasoning, "calls": calls}
        )

    def _call_as_shown(self, call: ToolCall, position: int, number: int) -> ToolCall:
        """Mistral's templates demand ids of nine characters, and the prompted format shows the raw text."""
        body = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
        raw = f"<{self._call_tag}>{call.raw or body}</{self._call_tag}>"
        return call.model_copy(
            update={"id": f"c{position:05}{number:03}", "raw": raw, "result": call.result or ""}
        )


def _tools_of(thread: Thread) -> dict[str, Tool]:
    return {function["name"]: Tool(**function) for function in thread.tools or ()}


def _called_tools(thread: Thread) -> Iterator[str | None]:
    read_calls = call_reader(thread)
    for message in thread.messages:
        if message.role == "assistant":
            yield from (call.name for call in message.calls or read_calls(message.content))


def _text_of(message: Message) -> str:
    return "\n".join(["", message.content, *(f"{call.raw}\n{call.result}" for call in message.calls)])


def _without_quotes(fault: SetupFault) -> str:
    status = _HTTP_STATUS.match(str(fault))
    return (
        f"the request failed{f' with {status[0]}' if status else ''}. The error may quote the traffic, so "
        "its text is only in the output folder, as the last message of the episode in episodes.jsonl"
    )
