"""Notices a server that cuts a long prompt and does not say so, as Ollama does, or that caps its replies.

The only sign is the count of tokens in the server's replies.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from qagent_mlflow.agent.protocols import Request
from qagent_mlflow.errors import PromptCut, ReplyCut

# A tokenizer makes at least one token of each word. A server that reports fewer than this share of a
# prompt's words has not read all of it.
_LEAST_TOKENS_PER_WORD = 0.75
_WORD = re.compile(r"\s[A-Za-z]{3,}")
# Prompts that differ this much in length and have the same count, the largest so far, have hit a ceiling.
_PROMPTS_AT_CEILING, _SPREAD_AT_CEILING = 3, 1.2
# In characters. Short messages, such as a replay's "Hi" and "Thanks", have the same count by chance.
_LEAST_GAP_AT_CEILING = 200
# A reply that has used this share of its limit, or of the context, has reached it. Servers count differently.
_REACHED = 0.9
# People set a cap to a multiple of one of these.
_ROUND_STEPS = (50, 64)


@dataclass(frozen=True)
class TokenCounting:
    """What the probes showed about a server's `prompt_tokens`. Some gateways make the number up."""

    # Whether the count includes the tokens that came from a prefix cache.
    counts_cached: bool = False
    grows_with_turns: bool = False
    grows_with_text: bool = False


class TruncationDetector:
    def __init__(self, counting: TokenCounting, context_length: int | None) -> None:
        self._context_length = context_length
        self._counting = counting
        self._has_grown = counting.grows_with_turns
        # The last request of each conversation, with the counts of its last three.
        self._previous: dict[object, tuple[Request, tuple[int, ...]]] = {}
        # For each length at which a reply was cut early, the length of the first such reply's prompt.
        self._prompts_by_cut: dict[int, int] = {}
        self._largest = 0
        self._lengths_at_largest: set[int] = set()

    def check(self, request: Request, prompt_tokens: int | None, reply_tokens: int | None) -> None:
        """Raise PromptCut if the count shows that the server did not read the whole request."""
        if not (prompt_tokens and self._counting.counts_cached) or request.conversation is None:
            return
        self._check_fit(prompt_tokens, reply_tokens or 0)
        earlier, counts = self._previous.get(request.conversation, (None, ()))
        counts = (*counts[-2:], prompt_tokens)
        self._previous[request.conversation] = request, counts
        if earlier:
            self._check_growth(earlier, request, counts)
        elif self._counting.grows_with_text:
            self._check_first_request(request, prompt_tokens)

    def check_cut_off(self, request: Request, prompt_tokens: int | None, reply_tokens: int | None) -> None:
        """Raise ReplyCut if a reply that was cut off had neither used its tokens nor filled the context."""
        if not (prompt_tokens and reply_tokens) or reply_tokens >= _REACHED * request.max_tokens:
            return
        if self._context_length and self._counting.counts_cached:
            is_capped = prompt_tokens + reply_tokens < _REACHED * self._context_length
        else:
            # A full context would leave each prompt another number of tokens, and seldom a round one.
            first_prompt = self._prompts_by_cut.setdefault(reply_tokens, prompt_tokens)
            is_capped = first_prompt != prompt_tokens or any(
                reply_tokens % step == 0 for step in _ROUND_STEPS
            )
        if is_capped:
            raise ReplyCut(
                f"the server cut the reply at {reply_tokens} tokens, though the request allowed "
                f"{request.max_tokens}. Raise the server's limit, or pass --max-tokens {reply_tokens}"
            )

    def forget(self, conversation: object) -> None:
        self._previous.pop(conversation, None)

    def _check_fit(self, prompt_tokens: int, reply_tokens: int) -> None:
        """Ollama cuts a prompt to fill its context exactly, and drops more to make room for a reply."""
        context = self._context_length
        # The last token of a reply takes no room in the context.
        if context and (
            prompt_tokens == context or prompt_tokens < context < prompt_tokens + reply_tokens - 1
        ):
            raise PromptCut(f"the prompt and the reply did not fit in its context of {context} tokens")

    def _check_growth(self, earlier: Request, request: Request, counts: tuple[int, ...]) -> None:
        before, now = counts[-2:]
        if now > before:
            self._has_grown = True
            return
        # Many templates drop earlier reasoning once the user speaks again. A token is at least a byte.
        user_spoke = any(turn.role == "user" for turn in request.turns[len(earlier.turns) :])
        droppable = sum(len((turn.reasoning or "").encode()) for turn in earlier.turns) if user_spoke else 0
        # Dropped reasoning can offset the new turns by chance, but not exactly and twice in a row.
        is_stuck = counts == (now, now, now)
        if self._has_grown and (is_stuck or now + droppable <= before):
            raise PromptCut(f"it counted {before} prompt tokens, and {now} when the conversation had grown")

    def _check_first_request(self, request: Request, count: int) -> None:
        words = sum(_count_words(turn.content) for turn in request.turns)
        if count < _LEAST_TOKENS_PER_WORD * words:
            raise PromptCut(f"it counted {count} prompt tokens for more than {words} words")
        if count > self._largest:
            self._largest, self._lengths_at_largest = count, set()
        if count == self._largest:
            lengths = self._lengths_at_largest
            tools = sum(len(str(tool.schema)) for tool in request.tools)
            lengths.add(tools + sum(len(turn.content) for turn in request.turns))
            longest = max(_SPREAD_AT_CEILING * min(lengths), min(lengths) + _LEAST_GAP_AT_CEILING)
            if len(lengths) >= _PROMPTS_AT_CEILING and max(lengths) >= longest:
                raise PromptCut(f"it counted {count} prompt tokens for prompts of very different lengths")


@lru_cache(maxsize=32)
def _count_words(text: str) -> int:
    """The count is kept, because a suite's episodes all begin with the same long prompt."""
    return len(_WORD.findall(text))
