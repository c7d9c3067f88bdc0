"""Renders conversations with a tokenizer's chat template, so that no part of them is silently dropped."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from qagent_mlflow.agent.protocols import Request, Turn
from qagent_mlflow.agent.sampling import SAMPLING_IGNORED
from qagent_mlflow.backends.chat.history import HistoryForm, TemplateRefusal, choose_history_form
from qagent_mlflow.backends.chat.messages import PROBE_SYSTEM, PROBE_TOOL, chat_messages, probe_request
from qagent_mlflow.backends.chat.reasoning import THINK, Tags, tags_in, template_switches
from qagent_mlflow.backends.chat.repairs import Repair, choose_repairs, repair_settings, repaired
from qagent_mlflow.backends.chat.template_date import with_fixed_date
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Sampling

logger = logging.getLogger(__name__)


class ChatTemplate:
    def __init__(self, tokenizer: Any, variables: Mapping[str, Any] | None = None) -> None:
        if not getattr(tokenizer, "chat_template", None):
            raise InputError(
                f"{tokenizer.name_or_path} has no chat template, so it cannot hold a conversation. "
                "Use an instruction-tuned model."
            )
        self._tokenizer = tokenizer
        self._variables = dict(variables or {})
        self.source: str = tokenizer.get_chat_template(tools=[PROBE_TOOL.schema])
        self.hash = content_hash(self.source)
        self.history = HistoryForm.NATIVE
        self.repairs: list[Repair] = []
        # A tokenizer may have one template for conversations with tools, and another for those without.
        self._dated = {
            True: with_fixed_date(self.source),
            False: with_fixed_date(tokenizer.get_chat_template()),
        }
        self.tags = tags_in(self.source)
        key = re.search(
            r"""(?:message|msg|\bm)(?:\.|\[["']|\.get\(["'])(reasoning_content|reasoning|thinking)\b""",
            self.source,
        )
        self._reasoning_as: str | Tags = key[1] if key else self.tags or THINK
        self._takes_system = True
        self._takes_system = self._shows(probe_request(()), PROBE_SYSTEM)
        self.takes_tools = self._shows(probe_request((PROBE_TOOL,)), PROBE_TOOL.name)

    def render(self, request: Request) -> str:
        turns = self.history.rewrite(repaired(request.turns, self.repairs))
        if turns[0].role == "system" and not self._takes_system:
            system, first, *rest = turns
            turns = (replace(first, content=f"{system.content}\n\n{first.content}"), *rest)
        try:
            text: str = self._tokenizer.apply_chat_template(
                chat_messages(turns, self._reasoning_as, json_arguments=False),
                tools=[tool.schema for tool in request.tools] or None,
                chat_template=self._dated[bool(request.tools)],
                add_generation_prompt=True,
                tokenize=False,
                **(self._variables | template_switches(request.sampling)),
            )
        except (TemplateError, TypeError) as error:
            raise SetupFault(f"the chat template refuses the conversation: {error}") from None
        return text

    async def choose_history_form(self, sampling: Sampling) -> None:
        """Check the template on a whole conversation with tools. Raises InputError if it cannot keep one."""

        async def prompt_length(turns: tuple[Turn, ...]) -> int:
            try:
                return len(self.render(replace(probe_request((PROBE_TOOL,), sampling), turns=turns)))
            except SetupFault as fault:
                raise TemplateRefusal(fault) from None

        self.history = HistoryForm.NATIVE
        self.history = await choose_history_form(prompt_length, self._tokenizer.name_or_path)

    async def choose_repairs(self, sampling: Sampling, *, calls: bool) -> None:
        request = probe_request((PROBE_TOOL,) if calls else (), sampling)

        async def is_accepted(turns: tuple[Turn, ...]) -> bool:
            return self._shows(replace(request, turns=turns), "")

        self.repairs = []
        self.repairs = await choose_repairs(is_accepted, calls=calls)

    def settings(self, sampling: Sampling) -> dict[str, Any]:
        """Return what the manifest records among the engine's settings."""
        settings: dict[str, Any] = self.history.settings | repair_settings(self.repairs)
        if sampling.thinking is None:
            return settings
        opposite = sampling.model_copy(update={"thinking": not sampling.thinking})
        prompt = self.render(probe_request((), sampling))
        has_switch = prompt != self.render(probe_request((), opposite))
        # A template with no switch leaves a model thinking if it opens the thinking, and seldom otherwise.
        if not has_switch and sampling.thinking != self.opens_thinking(prompt):
            logger.warning(
                "The chat template of %s has no switch for thinking, so --thinking has no effect.",
                self._tokenizer.name_or_path,
            )
            settings[SAMPLING_IGNORED] = ["thinking"]
        return settings

    def opens_thinking(self, prompt: str) -> bool:
        return self.tags is not None and prompt.rstrip().endswith(self.tags.open)

    def _shows(self, request: Request, text: str) -> bool:
        try:
            return text in self.render(request)
        except SetupFault:
            return False
