"""Converts tau's messages into ours. Each tool result moves onto its call, with its channel."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from qagent_mlflow.agent.calls import load_json
from qagent_mlflow.analysis.error_text import Rule, classify, is_error
from qagent_mlflow.backends.chat.reasoning import split_reasoning
from qagent_mlflow.episode import Channel
from qagent_mlflow.importers.tau.shapes import Call, Turn


@dataclass
class Exchange:
    call: Call
    # The call as the model wrote it, if it stood in the reply's text.
    written: str | None = None
    result: Turn | None = None

    def failed(self, rules: Sequence[Rule]) -> bool:
        return self.result is not None and (self.result.error or is_error(self.result.content, rules))


@dataclass
class Step:
    """A turn, with the results of its calls."""

    turn: Turn
    exchanges: list[Exchange] = field(default_factory=list)


def to_steps(turns: Iterable[Turn]) -> list[Step]:
    steps: list[Step] = []
    for turn in turns:
        if turn.role == "tool":
            for result in turn.tool_messages or [turn]:
                _exchange_of(result, steps).result = result
        else:
            steps.append(Step(turn, [Exchange(call) for call in turn.tool_calls]))
    return steps


def _exchange_of(result: Turn, steps: list[Step]) -> Exchange:
    # Some servers send no ids, or the same ones at every turn, so only the last turn's calls are tried.
    waiting = [exchange for exchange in steps[-1].exchanges if exchange.result is None] if steps else []
    if waiting:
        return next((exchange for exchange in waiting if exchange.call.id == result.call_id), waiting[0])
    # The file has lost the call, and its error still counts.
    role = "user" if result.requestor == "user" else "assistant"
    if not steps or steps[-1].turn.role != role:
        steps.append(Step(Turn(role=role)))
    steps[-1].exchanges.append(Exchange(Call(id=result.call_id, name=result.name)))
    return steps[-1].exchanges[-1]


def to_message(step: Step, user_tools: Collection[str], rules: Sequence[Rule]) -> dict[str, Any]:
    turn = step.turn
    thinking, content = (None, turn.content) if turn.role == "system" else split_reasoning(turn.content)
    return {
        "role": turn.role,
        "content": content,
        "raw": None if content == turn.content else turn.content,
        "reasoning": turn.reasoning or thinking,
        "calls": [
            _call(exchange) | {"error": _channel(exchange, turn.role, user_tools, rules)}
            for exchange in step.exchanges
        ],
        "cut_off": turn.finish_reason == "length",
        "prompt_tokens": turn.prompt_tokens,
        "completion_tokens": turn.completion_tokens,
    }


def _call(exchange: Exchange) -> dict[str, Any]:
    call, given = exchange.call, exchange.call.arguments
    raw = exchange.written or json.dumps({"name": call.name, "arguments": given}, ensure_ascii=False)
    try:
        # Parsed arguments pass through it too, for its bounds on what an episode can store.
        arguments = load_json((given.strip() or "{}") if isinstance(given, str) else json.dumps(given))
    except ValueError:
        arguments = None
    result = exchange.result.content if exchange.result else None
    return {"raw": raw, "id": call.id or None, "name": call.name, "arguments": arguments, "result": result}


def _channel(
    exchange: Exchange, role: str, user_tools: Collection[str], rules: Sequence[Rule]
) -> Channel | None:
    result = exchange.result
    if result is None or not exchange.failed(rules):
        return None
    if role == "user":
        return Channel.USER_SIDE
    return classify(result.content, tool=exchange.call.name, user_tools=user_tools, rules=rules)
