"""The program that measures a saved checkpoint, and plain rounding, against the source.

It reads the checkpoint's files without gptqmodel, so it also sees a fault in how they were saved.
"""

import gc
import math
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import RunError
from qagent_mlflow.precision.blocks import HIGH_BITS
from qagent_mlflow.precision.calibration.samples import read_samples, sample_tokens
from qagent_mlflow.precision.checkpoint import Checkpoint, inspect_checkpoint
from qagent_mlflow.precision.dense.divergence import Passage, divergence, load_for_scoring, predictions
from qagent_mlflow.precision.dense.rounding import rounded, weights_by_block
from qagent_mlflow.precision.quantize.worker import serve
from qagent_mlflow.precision.tokenizer import load_tokenizer

# No calibration set holds this text.
HELD_OUT = Path(__file__).with_name("held_out.jsonl")
_LONGEST_PASSAGE = 256
# JSON has no NaN, which is what a model with an overflowed weight gives.
_NOT_FINITE = 1e9


def measure(job: dict[str, Any]) -> dict[str, Any]:
    source, recipe = inspect_checkpoint(job["source"]), job["recipe"]
    passages, model = _passages(source), load_for_scoring(source, source)
    reference = predictions(model, passages)
    _round(model, recipe)
    by_rounding = divergence(model, passages, reference)
    del model
    gc.collect()
    found = divergence(load_for_scoring(inspect_checkpoint(job["checkpoint"]), source), passages, reference)
    if not math.isfinite(by_rounding):
        raise RunError("the source's own predictions are not finite")
    return {
        "divergence": found if math.isfinite(found) else _NOT_FINITE,
        "rounding_divergence": by_rounding,
        "tokens": sum(len(passage.scored) for passage in passages),
    }


def _round(model: Any, recipe: dict[str, Any]) -> None:
    if not (blocks := weights_by_block(model)):
        raise RunError("qagent does not know which of this family's weights to round")
    for block, weights in blocks.items():
        bits = HIGH_BITS if block in recipe.get("eight_bit_blocks", ()) else recipe["bits"]
        for weight in weights.values():
            weight.copy_(rounded(weight, bits, recipe["group_size"], symmetric=recipe["symmetric"]))


def _passages(source: Checkpoint) -> list[Passage]:
    tokenizer = load_tokenizer(source)
    longest = min(_LONGEST_PASSAGE, source.context_length or _LONGEST_PASSAGE)
    rows = [sample_tokens(sample, 0, tokenizer, longest)[:longest] for sample in read_samples(HELD_OUT)]
    return [Passage(row, range(len(row))) for row in rows]


if __name__ == "__main__":
    serve(measure)
