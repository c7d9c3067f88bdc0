"""The `hf` back end's engine: transformers in this process, on a CPU or CUDA."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import transformers

from qagent_mlflow.agent.prefixes import shared_length
from qagent_mlflow.backends.hf.draft import guess
from qagent_mlflow.backends.hf.packed import KvCache, TokenChunk, forward, packed_attention
from qagent_mlflow.backends.hf.sampler import advance, stop_tokens
from qagent_mlflow.backends.in_process.decoding import Generation

# Prompt tokens per step. More makes the running replies wait, and takes memory for activations.
_PREFILL_TOKENS = 512
_PLAIN_LAYERS = {"full_attention", "sliding_attention"}

logger = logging.getLogger(__name__)


class HfDecoder:
    """Keeps each conversation's KV cache across turns, and copies a shared prompt from any other's."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._stops = stop_tokens(model, tokenizer)
        self._packed = False
        self._caches: dict[object, KvCache] = {}
        # How much of each started prompt came from a cache.
        self._reused: dict[Generation, int] = {}
        # The last cache to be given up, kept so that the next task need not compute the preamble again.
        self._spare = KvCache()

    @contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        dtype = str(self._model.dtype).removeprefix("torch.")
        obstacle = _packing_obstacle(self._model)
        self._packed = obstacle is None
        with ExitStack() as stack:
            stack.callback(self._caches.clear)
            if self._packed:
                stack.enter_context(packed_attention(self._model))
            else:
                logger.warning(
                    "The run will be slower than usual. This model's KV cache is not kept across turns, "
                    "because %s.",
                    obstacle,
                )
            yield {
                "backend": "hf",
                "name": "transformers",
                "version": transformers.__version__,
                "device": self._model.device.type,
                "compute_dtype": dtype,
                "kv_cache_dtype": dtype,
            }

    def step(self, generations: Sequence[Generation], ended: Sequence[object]) -> None:
        for conversation in ended:
            self._spare = self._caches.pop(conversation, self._spare)
        if not self._packed:
            self._generate(generations)
            return
        self._reused = {
            generation: self._reused[generation] for generation in generations if generation in self._reused
        }
        scheduled = self._schedule(generations)
        logits = forward(self._model, list(scheduled.values()))
        for (generation, piece), rows in zip(scheduled.items(), logits, strict=True):
            if len(piece.cache.tokens) >= len(generation.prompt):
                self._accept(generation, piece, rows)

    def _accept(self, generation: Generation, piece: TokenChunk, rows: torch.Tensor) -> None:
        """Keep the model's tokens as long as they match the guessed ones, and drop the remaining guesses."""
        guesses = piece.tokens[len(piece.tokens) - piece.outputs + 1 :]
        for index, row in enumerate(rows):
            token = advance(generation, row, self._stops)
            if generation.done or guesses[index : index + 1] != [token]:
                piece.cache.take_prefix(piece.cache, len(piece.cache.tokens) - len(guesses) + index)
                return

    def _schedule(self, generations: Sequence[Generation]) -> dict[Generation, TokenChunk]:
        """Choose one step's input: the next tokens of each running reply, and as much new prompt as fits."""
        scheduled: dict[Generation, TokenChunk] = {}
        room = _PREFILL_TOKENS
        for generation in generations:
            cache = self._caches.setdefault(generation.request.conversation, KvCache())
            if generation.tokens:
                left = generation.request.max_tokens - len(generation.tokens) - 1
                tokens = generation.tokens[-1:] + guess(generation.prompt + generation.tokens, left)
                scheduled[generation] = TokenChunk(cache, tokens, outputs=len(tokens))
            elif room > 0:
                if generation not in self._reused:
                    self._reuse_prefix(cache, generation.prompt)
                    self._reused[generation] = len(cache.tokens)
                start = len(cache.tokens)
                scheduled[generation] = TokenChunk(cache, generation.prompt[start : start + room])
                # Others wait for a prompt that was mostly new, since they can then copy its beginning.
                mostly_new = self._reused[generation] < len(generation.prompt) / 2
                room = 0 if mostly_new else room - len(scheduled[generation].tokens)
        return scheduled

    @torch.inference_mode()
    def _reuse_prefix(self, cache: KvCache, prompt: list[int]) -> None:
        # The last token is always computed, for its logits.
        wanted = prompt[:-1]
        donors = [cache] if cache.tokens else [self._spare, *self._caches.values()]
        length, donor = max(
            ((shared_length(donor.tokens, wanted), donor) for donor in donors), key=lambda pair: pair[0]
        )
        cache.take_prefix(donor if length else cache, length)

    def _generate(self, generations: Sequence[Generation]) -> None:
        """Generate whole replies with transformers' padded batching, for a model that cannot be packed."""
        width = max(len(generation.prompt) for generation in generations)
        filler = min(self._stops, default=0)

        def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(scores, -torch.inf)
            for row, generation in enumerate(generations):
                forced[row, filler if generation.done else advance(generation, scores[row], self._stops)] = 0
            return forced

        def finished(ids: torch.Tensor, scores: torch.Tensor, **_: Any) -> torch.Tensor:
            return torch.tensor([generation.done for generation in generations], device=ids.device)

        prompts = [generation.prompt for generation in generations]
        ids = [[filler] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        # `generate` fills in whatever is unset from the checkpoint's defaults, so they are put aside.
        defaults = self._model.generation_config
        self._model.generation_config = transformers.GenerationConfig()
        try:
            self._model.generate(
                input_ids=torch.tensor(ids, device=self._model.device),
                attention_mask=torch.tensor(mask, device=self._model.device),
                max_new_tokens=max(generation.request.max_tokens for generation in generations),
                pad_token_id=filler,
                logits_processor=transformers.LogitsProcessorList([choose]),
                stopping_criteria=transformers.StoppingCriteriaList([finished]),
            )
        finally:
            self._model.generation_config = defaults


@torch.inference_mode()
def _packing_obstacle(model: Any) -> str | None:
    """Return why this model cannot be packed, if it cannot.

    It compares packed logits with the model's own.
    """
    config = model.config.get_text_config()
    if unusual := set(getattr(config, "layer_types", None) or ()) - _PLAIN_LAYERS:
        return f"it has {', '.join(sorted(unusual))} layers"
    if not getattr(model, "_supports_attention_backend", False):
        return "its attention cannot be replaced"
    tokens = [(7 * index + 11) % config.vocab_size for index in range(24)]
    expected = (
        model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0, -1].float()
    )
    cache = KvCache()
    try:
        with packed_attention(model):
            forward(model, [TokenChunk(KvCache(), tokens[::-1]), TokenChunk(cache, tokens[:-1])])
            _, logits = forward(model, [TokenChunk(KvCache(), tokens[:5]), TokenChunk(cache, tokens[-1:])])
            found = logits[0].float()
    except Exception as error:
        return str(error)
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
    return None if (found - expected).norm() <= tolerance * expected.norm() else "packing changes its output"
