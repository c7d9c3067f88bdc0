"""Turns a run's episodes back into the tokens that the model saw, with its own replies marked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.formats import tool_format
from qagent_mlflow.agent.prefixes import shared_length
from qagent_mlflow.agent.protocols import Request
from qagent_mlflow.backends.chat.template import ChatTemplate
from qagent_mlflow.envs.command.first_request import opening_briefing
from qagent_mlflow.envs.replay.suite import ReplaySuite
from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.plan.suites import PlannedSuite

# Gradients keep every layer's activations for a whole passage, so its length is limited.
_LONGEST_PROMPT, _LONGEST_REST = 3072, 1024


def transcript_passages(
    episodes: Iterable[Episode], manifest: Manifest, planned_suites: Sequence[PlannedSuite], tokenizer: Any
) -> Iterator[dict[str, list[int]]]:
    """Yield the fields of a `divergence.Passage` for each episode that has a reply."""
    template = ChatTemplate(tokenizer)
    if manifest.engine.tool_format == "native":
        run_blocking(template.choose_history_form(manifest.sampling))
    suites = {planned.name: planned for planned in planned_suites}
    # A replay's own replies lead nowhere, so its transcript is the recorded conversation.
    recordings = {
        (planned.name, task.id): planned.suite.environment(task).recording()
        for planned in planned_suites
        if isinstance(planned.suite, ReplaySuite)
        for task in planned.tasks
    }
    for episode in episodes:
        settings = suites[episode.suite].settings
        own = opening_briefing(episode) or suites[episode.suite].suite.briefing, episode.messages
        briefing, messages = recordings.get(episode.key[:2], own)
        form = tool_format(manifest.engine.tool_format, briefing, settings.call_tag)
        shown = [turn for message in messages if message.role != "system" for turn in form.show(message)]
        request = Request(None, (*form.preamble, *shown), form.tools, manifest.sampling, 1, 0)
        if passage := _passage(request, len(form.preamble), template, tokenizer):
            yield passage


def _passage(
    request: Request, preamble: int, template: ChatTemplate, tokenizer: Any
) -> dict[str, list[int]] | None:
    def tokens_of(turns: int) -> list[int]:
        text = template.render(replace(request, turns=request.turns[:turns]))
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    replies = [at for at, turn in enumerate(request.turns) if turn.role == "assistant" and at > preamble]
    if not replies:
        return None
    tokens, scored = tokens_of(replies[-1] + 1), list[int]()
    for at in replies:
        # A template may rewrite earlier turns, so a reply is found by where the renderings part.
        start, end = (shared_length(tokens, tokens_of(turns)) for turns in (at, at + 1))
        scored += range(max(start - 1, 0), end - 1)
    if not scored:
        return None
    first = max(min(scored) - _LONGEST_PROMPT, 0)
    last = min(scored) + _LONGEST_REST
    scored = [at - first for at in sorted(set(scored)) if at < last]
    return {"tokens": tokens[first : first + scored[-1] + 1], "scored": scored}
