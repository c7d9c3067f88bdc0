"""The agent loop, which every suite and every back end uses."""

import copy
import time

from qagent_mlflow.agent.calls import CALL_TAG, is_unfinished
from qagent_mlflow.agent.dispatch import Dispatcher
from qagent_mlflow.agent.formats import tool_format
from qagent_mlflow.agent.protocols import Briefing, Environment, Model, Overflow, Request, Turn
from qagent_mlflow.episode import Message, Termination
from qagent_mlflow.manifest import Budgets, Sampling, ToolFormat


class Agent:
    """A model with one suite's tools and limits."""

    def __init__(
        self,
        model: Model,
        briefing: Briefing,
        format_name: ToolFormat,
        sampling: Sampling,
        budgets: Budgets,
        call_tag: str = CALL_TAG,
    ) -> None:
        self.model = model
        self.format = tool_format(format_name, briefing, call_tag)
        self.system = briefing.system
        self.sampling = sampling
        self.budgets = budgets
        self._has_tools = bool(briefing.tools)
        self._dispatcher = Dispatcher(briefing)

    def through(self, model: Model) -> "Agent":
        agent = copy.copy(self)
        agent.model = model
        return agent

    async def converse(self, environment: Environment, messages: list[Message], seed: int) -> Termination:
        """Play the conversation to its end. It appends to `messages`, so the transcript survives a fault."""
        turns, shown = self.format.preamble, 0
        for turn in range(self.budgets.max_turns):
            fresh = (message for message in messages[shown:] if message.role != "system")
            turns += tuple(each for message in fresh for each in self.format.show(message))
            shown = len(messages)
            reply = await self._ask(environment, turns, seed + turn)
            if isinstance(reply, Overflow):
                return Termination.CONTEXT_OVERFLOW

            calls = self.format.read(reply) if self._has_tools else []
            if reply.cut_off and calls and is_unfinished(calls[-1], reply.content):
                # The cut is the failure, and it is not counted again as a malformed call.
                calls.pop()
            results, ends = await self._dispatcher.run(calls, environment)
            messages.append(reply.model_copy(update={"calls": results}))

            if (
                reply.cut_off
                and all(call.error for call in calls)
                and ending_without_answer(reply, environment)
            ):
                return Termination.CUT_OFF
            ending = Termination.AGENT_STOP if ends else None
            if not calls and not (ending := ending_without_answer(reply, environment)):
                reaction = await environment.respond(reply.content)
                ending = reaction.ending
                if reaction.message:
                    messages.append(reaction.message)

            errors = sum(call.error is not None for message in messages for call in message.calls)
            if errors >= self.budgets.max_errors:
                return Termination.ERROR_BUDGET
            if ending:
                return ending
        return Termination.MAX_TURNS

    async def _ask(self, conversation: object, turns: tuple[Turn, ...], seed: int) -> Message | Overflow:
        request = Request(
            conversation, turns, self.format.tools, self.sampling, self.budgets.max_tokens, seed
        )
        started = time.perf_counter()
        reply = await self.model.reply(request)
        if isinstance(reply, Overflow):
            return reply
        return reply.model_copy(update={"seconds": round(time.perf_counter() - started, 4)})


def ending_without_answer(reply: Message, environment: Environment) -> Termination | None:
    """Return how a reply with no call ends the episode, if it holds no answer either."""
    if reply.cut_off and not environment.holds_answer(reply.content):
        return Termination.CUT_OFF
    return None if reply.content.strip() else Termination.EMPTY_REPLY
