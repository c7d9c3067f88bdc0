"""The divergence of one model from another: the mean KL divergence of their next tokens, in nats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.dense.loading import quiet_transformers, read_dense_model
from qagent_mlflow.precision.sizes import parameter_count

# The share of a GPU's free memory that the weights may take. Activations need the rest.
_WEIGHTS_SHARE = 0.6


@dataclass(frozen=True)
class Passage:
    tokens: Sequence[int]
    # The positions whose prediction of the next token is scored.
    scored: Sequence[int]


def load_for_scoring(checkpoint: Checkpoint, source: Checkpoint) -> Any:
    """Load a checkpoint on the GPU if its source fits there, and otherwise on the CPU."""
    on_gpu = torch.cuda.is_available()
    with quiet_transformers():
        # A GPU's host was checked for 16-bit weights only, since that is what gptqmodel loads there.
        model = read_dense_model(checkpoint, torch.bfloat16 if on_gpu else torch.float32, any_modality=True)
    if on_gpu and 2 * parameter_count(source) < _WEIGHTS_SHARE * torch.cuda.mem_get_info()[0]:
        model.to("cuda")
    return model.eval().requires_grad_(False)


@torch.no_grad()
def predictions(model: Any, passages: Sequence[Passage]) -> list[Tensor]:
    """Return the log-probabilities of the next token at each passage's scored positions."""
    return [_log_probabilities(model, passage).cpu() for passage in passages]


@torch.no_grad()
def divergence(model: Any, passages: Sequence[Passage], reference: Sequence[Tensor]) -> float:
    return sum(map(float, divergence_terms(model, passages, reference)))


def divergence_terms(
    model: Any, passages: Sequence[Passage], reference: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Yield each passage's part of the divergence, with gradients if they are on."""
    positions = sum(len(passage.scored) for passage in passages)
    for passage, expected in zip(passages, reference, strict=True):
        predicted = _log_probabilities(model, passage)
        expected = expected.to(predicted.device)
        yield (expected.exp() * (expected - predicted)).sum() / positions


def _log_probabilities(model: Any, passage: Passage) -> Tensor:
    tokens = torch.tensor(passage.tokens, device=model.device)
    scored = torch.tensor(passage.scored, device=model.device)
    logits: Tensor = model(input_ids=tokens[None], logits_to_keep=scored, use_cache=False).logits[0]
    return logits.float().log_softmax(-1)
