"""Chooses the next token from our own settings alone, never from a checkpoint's generation defaults."""

from typing import Any

import torch

from qagent_mlflow.backends.in_process.decoding import Generation


def stop_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    """Return the tokens that end a reply. Chat models often use others than their tokenizer's end of text."""
    found: list[int | None] = []
    for owner in (tokenizer, model.generation_config, model.config.get_text_config()):
        ids = getattr(owner, "eos_token_id", None)
        found += ids if isinstance(ids, list) else [ids]
    return frozenset(token for token in found if token is not None)


def advance(generation: Generation, logits: torch.Tensor, stops: frozenset[int]) -> int:
    """Choose the generation's next token, and add it or stop."""
    token = _choose(generation, logits)
    if token in stops:
        generation.stopped = True
    else:
        generation.tokens.append(token)
    return token


def _choose(generation: Generation, logits: torch.Tensor) -> int:
    sampling = generation.request.sampling
    if sampling.temperature == 0:
        return int(logits.argmax())
    if generation.random is None:
        generation.random = torch.Generator().manual_seed(generation.request.seed)
    # Weights that overflow give NaN. That is damage to be measured, so it must not raise an error.
    scores = (logits.float().cpu() / sampling.temperature).nan_to_num()
    if 0 < sampling.top_k < len(scores):
        scores[scores < scores.topk(sampling.top_k).values[-1]] = -torch.inf
    chances = scores.softmax(0)
    if sampling.top_p < 1:
        ranked, order = chances.sort(descending=True)
        chances[order[ranked.cumsum(0) - ranked >= sampling.top_p]] = 0
    return int(torch.multinomial(chances, 1, generator=generation.random))
