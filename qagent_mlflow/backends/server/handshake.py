"""The requests that come before a run: they find out what a server accepts and how it behaves."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from qagent_mlflow.agent.protocols import Tool, Turn
from qagent_mlflow.backends.chat.history import HistoryForm, TemplateRefusal, choose_history_form
from qagent_mlflow.backends.chat.messages import PROBE_TOOL, probe_request
from qagent_mlflow.backends.chat.reasoning import tags_in
from qagent_mlflow.backends.server.client import Client
from qagent_mlflow.backends.server.completion import Completion
from qagent_mlflow.backends.server.error_causes import Cause
from qagent_mlflow.backends.server.http import Refused
from qagent_mlflow.backends.server.request_body import RequestBuilder, SamplingStyle
from qagent_mlflow.backends.server.server_facts import server_facts
from qagent_mlflow.backends.server.truncation import TokenCounting
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.manifest import Engine, Sampling

_THINKING_PROBE_TOKENS = 1024
_FEWEST_PROBE_TOKENS = 4
_BAD_REQUEST = (400, 422)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerTraits:
    engine: Engine
    counting: TokenCounting
    # Whether the template opens the thinking block itself, so that a reply shows only the closing tag.
    opens_thinking: bool


@dataclass
class Handshake:
    """Probes with the run's own sampling settings, and records in `requests` what the server accepts."""

    client: Client
    requests: RequestBuilder
    url: str
    sampling: Sampling

    async def run(self, *, native_tools: bool, any_name: bool, known: Mapping[str, Any]) -> ServerTraits:
        card = await self._choose_model(any_name)
        plain = await self._choose_sampling_style()
        if native_tools:
            await self._check_tools(plain)
        counting = await self._token_counting()
        plain = await self._reply_with_whole_thinking(plain)
        tags = tags_in(plain.text)
        opens_thinking = tags is not None and tags.open not in plain.text

        settings: dict[str, Any] = dict(self.requests.history.settings)
        if opens_thinking:
            settings["template_opens_thinking"] = True
        if left_out := sorted(self.requests.sampling_style.left_out(self.sampling)):
            logger.warning(
                "The endpoint %s refuses the sampling settings %s, so its own defaults apply to them. "
                "Check that every arm's server has the same defaults.",
                self.url,
                ", ".join(left_out),
            )
            settings["sampling_not_sent"] = left_out
        length = card.get("max_model_len")
        found: dict[str, Any] = {
            "backend": "server",
            "name": str(card.get("owned_by") or "") or None,
            "served_model": str(card.get("root") or self.requests.model),
            "context_length": length if isinstance(length, int) else None,
            "tool_format": "native" if native_tools else "prompted",
            "reasons": bool(plain.reasoning or tags),
        }
        if not known:
            found |= await server_facts(self.client, card, str(self.requests.model))
        engine = Engine.model_validate({**found, **known, "settings": settings | known.get("settings", {})})
        return ServerTraits(engine, counting, opens_thinking)

    async def _choose_model(self, any_name: bool) -> dict[str, Any]:
        """Settle the model's name, and return its entry in the server's list of models."""
        cards, name = await self.client.model_cards(), self.requests.model
        if name not in cards and len(cards) == 1 and (any_name or name is None):
            [name] = cards
            self.requests.model = name
        if name is None and not cards and not await self.client.is_reachable():
            raise SetupFault("it does not answer")
        if name is None or (cards and name not in cards and not await self._answers_to_unlisted_name()):
            raise InputError(
                f"{self.url} does not serve {name or 'just one model'}. "
                f"Set --model to one of its models: {', '.join(list(cards)[:20]) or 'it lists none'}."
            )
        return cards.get(name, {})

    async def _answers_to_unlisted_name(self) -> bool:
        """Some servers accept any name, and some load a model on demand."""
        try:
            await self._choose_sampling_style()
        except Refused:
            return False
        logger.warning("%s does not list %s, but answers to that name.", self.url, self.requests.model)
        return True

    async def _choose_sampling_style(self) -> Completion:
        """Try each style until the server accepts one, and return its reply."""
        refusals = []
        for self.requests.sampling_style in SamplingStyle:
            try:
                return await self._ask()
            except Refused as refusal:
                if refusal.status not in _BAD_REQUEST:
                    raise
                refusals.append(refusal)
        raise refusals[-1]

    async def _check_tools(self, plain: Completion) -> None:
        try:
            counts_tools = (await self._ask(tools=(PROBE_TOOL,))).prompt_tokens != plain.prompt_tokens
        except Refused as refusal:
            if refusal.cause not in (Cause.MALFORMED_CALL, Cause.CONTEXT_OVERFLOW):
                raise InputError(
                    f"{self.url} refuses native tool calls ({refusal}). "
                    "Start it with a tool parser, or pass --tool-format prompted."
                ) from None
            counts_tools = True
        if plain.prompt_tokens and not counts_tools:
            logger.warning(
                "%s counts as many prompt tokens with a tool as without, so its chat template may drop "
                "the tools. If the model makes no calls, pass --tool-format prompted.",
                self.url,
            )

        async def prompt_length(turns: tuple[Turn, ...]) -> int | None:
            count = await self._count(turns, (PROBE_TOOL,))
            # A gateway that does not count the tools may not count the calls either.
            return count if counts_tools else None

        self.requests.history = HistoryForm.NATIVE
        self.requests.history = await choose_history_form(prompt_length, self.url)

    async def _token_counting(self) -> TokenCounting:
        system, greeting = probe_request((), self.sampling).turns
        longer = replace(system, content=f"{system.content} You are polite, and you keep to the question.")
        try:
            first, again, more_turns, more_text = [
                await self._count(turns) or 0
                for turns in (
                    (system, greeting),
                    (system, greeting),
                    (system, greeting, Turn("assistant", "Hello."), greeting),
                    (longer, greeting),
                )
            ]
        except TemplateRefusal as refusal:
            raise InputError(
                f"{self.url} refuses a conversation with several turns ({refusal}). Check its chat template."
            ) from None
        # A server that leaves cached tokens out of its count gives almost none for a repeated request.
        counts_cached = not again or again >= max(first, _FEWEST_PROBE_TOKENS)
        return TokenCounting(counts_cached, more_turns > first > 0, more_text > first > 0)

    async def _count(self, turns: tuple[Turn, ...], tools: tuple[Tool, ...] = ()) -> int | None:
        """Return the server's count of the prompt's tokens, or None if this request does not yield one."""
        try:
            return (await self._ask(turns=turns, tools=tools, max_tokens=1)).prompt_tokens
        except SetupFault as fault:
            if isinstance(fault, Refused) and fault.cause is Cause.SETUP and fault.status not in (401, 404):
                raise TemplateRefusal(fault) from None
            return None

    async def _reply_with_whole_thinking(self, short: Completion) -> Completion:
        """Ask for a longer reply, since a template that opens the thinking shows a tag only at its end."""
        if not short.cut_off or short.reasoning or tags_in(short.text):
            return short
        try:
            return await self._ask(max_tokens=_THINKING_PROBE_TOKENS)
        except Refused:
            return short

    async def _ask(self, **changes: Any) -> Completion:
        request = replace(probe_request((), self.sampling), **changes)
        return await self.client.complete(self.requests.body(request))
