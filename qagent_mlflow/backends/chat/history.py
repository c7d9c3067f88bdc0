"""Finds a way to write earlier tool calls into a conversation so that the chat template keeps them.

Some templates drop an assistant message's `tool_calls` (SmolLM3), and some raise an error on two calls in one
message (Llama 3.1). The agent would then forget its own calls, or its episode would go unscored.

The check needs only the length of a rendered prompt, so it works for a server's template too: a part of the
conversation reaches the prompt if making that part longer makes the prompt longer.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

from qagent_mlflow.agent.formats import tagged_text
from qagent_mlflow.agent.protocols import Turn
from qagent_mlflow.backends.chat.messages import PROBE_SYSTEM, PROBE_TOOL
from qagent_mlflow.episode import ToolCall
from qagent_mlflow.errors import InputError

# Returns the length of the prompt for these turns with PROBE_TOOL, or None if the length is unknown.
PromptLength = Callable[[tuple[Turn, ...]], Awaitable[int | None]]

_PADDING = " on the coast of the northern sea, past the old harbour and the lighthouse"
_CALLS = ("call 1", "call 2", "call 3")
_RESULTS = ("result 1", "result 2", "result 3")


class TemplateRefusal(Exception):
    """The chat template raised an error on a conversation."""


class HistoryForm(StrEnum):
    """How an assistant message with tool calls is handed to the chat template."""

    NATIVE = "native"
    ONE_CALL_PER_MESSAGE = "one_call_per_message"
    CALLS_IN_TEXT = "calls_in_text"

    def rewrite(self, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        if self is HistoryForm.ONE_CALL_PER_MESSAGE:
            return tuple(_one_call_per_message(turns))
        if self is HistoryForm.CALLS_IN_TEXT:
            return tuple(map(_with_calls_in_text, turns))
        return turns

    @property
    def settings(self) -> dict[str, str]:
        """What the manifest records among the engine's settings."""
        return {} if self is HistoryForm.NATIVE else {"template_history": self.value}


async def choose_history_form(prompt_length: PromptLength, owner: str) -> HistoryForm:
    """Return the first form in which the template keeps every call and result.

    Raises InputError if there is none. `owner` names the model or endpoint in that message.
    """
    problems = []
    for form in HistoryForm:
        try:
            problem = await _dropped_part(form, prompt_length)
        except TemplateRefusal as refusal:
            problem = f"refuses a conversation that holds a tool's result ({refusal})"
        if problem is None:
            return form
        problems.append(problem)
    raise InputError(
        f"The chat template of {owner} {problems[0]}. "
        "Use a chat template that supports tools, or pass --tool-format prompted."
    )


async def _dropped_part(form: HistoryForm, prompt_length: PromptLength) -> str | None:
    usual = await prompt_length(form.rewrite(_conversation()))

    async def is_dropped(part: str) -> bool:
        return await prompt_length(form.rewrite(_conversation(padded=part))) == usual

    # Every template shows the user's request. If that seems dropped, the lengths tell us nothing.
    if usual is None or await is_dropped("request"):
        return None
    for part in (*_CALLS, *_RESULTS):
        if await is_dropped(part):
            return "drops the agent's own tool calls" if part in _CALLS else "drops the results of tool calls"
    return None


def _conversation(padded: str = "") -> tuple[Turn, ...]:
    """One call and its result, then two calls in one message. The part named `padded` is made longer."""

    def text(part: str, words: str) -> str:
        return words + _PADDING if part == padded else words

    calls, results = [], []
    for number, station in enumerate(("Oslo", "Lima", "Cairo")):
        arguments, call_id = {"station": text(_CALLS[number], station)}, f"call{number:05}"
        raw = tagged_text(PROBE_TOOL.name, arguments)
        calls.append(ToolCall(raw=raw, id=call_id, name=PROBE_TOOL.name, arguments=dict(arguments)))
        results.append(Turn("tool", text(_RESULTS[number], "1021 hPa"), call_id=call_id))
    return (
        Turn("system", PROBE_SYSTEM),
        Turn("user", text("request", "Read three barometers")),
        Turn("assistant", "", calls=(calls[0],)),
        results[0],
        Turn("assistant", "", calls=(calls[1], calls[2])),
        *results[1:],
    )


def _one_call_per_message(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Put each later call of a message into a message of its own, just before that call's result."""
    waiting: list[ToolCall] = []
    for previous, turn in zip((None, *turns), turns, strict=False):
        if turn.calls:
            waiting = list(turn.calls[1:])
            turn = replace(turn, calls=turn.calls[:1])
        elif waiting and previous and previous.role == "tool":
            yield Turn("assistant", "", calls=(waiting.pop(0),))
        yield turn


def _with_calls_in_text(turn: Turn) -> Turn:
    """The calls also stay in `calls`, because servers check each result against a call's id."""
    # A server returns a call without the tags that the model wrote around it.
    written = (
        f"<tool_call>\n{call.raw}\n</tool_call>" if call.raw.startswith("{") else call.raw
        for call in turn.calls
    )
    return replace(turn, content="\n".join(filter(None, [turn.content, *written])))
