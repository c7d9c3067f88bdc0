"""The agent loop, which every suite and every back end uses."""

import copy
import time
from dataclasses import replace

from qagent_mlflow.agent.calls import CALL_TAG, is_unfinished
from qagent_mlflow.agent.dispatch import Dispatcher
from qagent_mlflow.agent.formats import tool_format
from qagent_mlflow.agent.protocols import (
    Briefing,
    Environment,
    Model,
    OffersTools,
    Overflow,
    Request,
    Tool,
    Turn,
)
from qagent_mlflow.agent.scorers import Scorers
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
        scorers: Scorers | None = None,
    ) -> None:
        self.model = model
        self.scorers = scorers or Scorers()
        self.format = tool_format(format_name, briefing, call_tag)
        self.system = briefing.system
        self.sampling = sampling
        self.budgets = budgets
        self.request_fields = briefing.request_fields
        self._briefing = briefing
        self._format_name = format_name
        self._call_tag = call_tag
        self._dispatcher = Dispatcher(briefing)

    def through(self, model: Model) -> "Agent":
        agent = copy.copy(self)
        agent.model = model
        return agent

    async def converse(self, environment: Environment, messages: list[Message], seed: int) -> Termination:
        """Play the conversation to its end. It appends to `messages`, so the transcript survives a fault."""
        agent, rules = self, self._briefing.rules
        offers = environment if isinstance(environment, OffersTools) else None
        turns: tuple[Turn, ...] = ()
        shown = steps = 0
        errors = _count_errors(messages)
        for turn in range(self.budgets.max_turns):
            if offers:
                agent = agent.with_tools(offers.tools)
            for message in messages[shown:]:
                if message.role != "system":
                    turns += tuple(agent.format.show(message))
            shown = len(messages)
            reply = await agent._ask(environment, agent.format.preamble + turns, seed + turn)
            if isinstance(reply, Overflow):
                return Termination.CONTEXT_OVERFLOW
            if reply.refused_fields:
                messages.append(reply)
                return Termination.REFUSED

            calls = agent.format.read(reply) if agent._briefing.tools else []
            if reply.cut_off and calls and is_unfinished(calls[-1], reply.content):
                # The cut is the failure, and it is not counted again as a malformed call.
                calls.pop()
            results, ends = await agent._dispatcher.run(calls, environment)
            messages.append(reply.model_copy(update={"calls": results}))

            if (
                reply.cut_off
                and all(call.error for call in calls)
                and ending_without_answer(reply, environment)
            ):
                return Termination.CUT_OFF
            ending = Termination.AGENT_STOP if ends else None
            if not calls:
                ending = ending_without_answer(reply, environment)
                if ending is Termination.EMPTY_REPLY and not rules.empty_reply_ends_episode:
                    ending = None
            if not calls and not ending:
                reaction = await environment.respond(reply.content)
                ending = reaction.ending
                if reaction.message:
                    messages.append(reaction.message)

            errors += _count_errors(messages[shown:])
            if errors >= self.budgets.max_errors:
                return Termination.ERROR_BUDGET
            if ending:
                return ending
            steps = steps + 1 if calls else 0
            if rules.max_steps and steps > rules.max_steps:
                break
        return Termination.MAX_TURNS

    def briefed(self, briefing: Briefing, budgets: Budgets) -> "Agent":
        """Return the same model with other instructions, tools and limits."""
        return Agent(self.model, briefing, self._format_name, self.sampling, budgets, self._call_tag)

    def with_tools(self, tools: tuple[Tool, ...]) -> "Agent":
        if tools is self._briefing.tools:
            return self
        return self.briefed(replace(self._briefing, tools=tools), self.budgets)

    def request(self, conversation: object, turns: tuple[Turn, ...], seed: int) -> Request:
        fields = self.request_fields
        return Request(
            conversation, turns, self.format.tools, self.sampling, self.budgets.max_tokens, seed, fields
        )

    async def _ask(self, conversation: object, turns: tuple[Turn, ...], seed: int) -> Message | Overflow:
        request = self.request(conversation, turns, seed)
        started = time.perf_counter()
        reply = await self.model.reply(request)
        if isinstance(reply, Overflow):
            return reply
        if not self.format.tools and any(tool.strict for tool in self._briefing.tools):
            # Prompted calls send no tools, so no server can enforce their schemas.
            reply = reply.model_copy(update={"ignored_fields": (*reply.ignored_fields, "strict")})
        if reply.seconds is not None:
            return reply
        return reply.model_copy(update={"seconds": round(time.perf_counter() - started, 4)})


def _count_errors(messages: list[Message]) -> int:
    return sum(call.error is not None for message in messages for call in message.calls)


def ending_without_answer(reply: Message, environment: Environment) -> Termination | None:
    """Return how a reply with no call ends the episode, if it holds no answer either."""
    if reply.cut_off and not environment.holds_answer(reply.content):
        return Termination.CUT_OFF
    return None if reply.content.strip() else Termination.EMPTY_REPLY
