"""The program that ranks a model's blocks on some passages. `process.py` starts it."""

from typing import Any

from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.dense.divergence import Passage, load_for_scoring
from qagent_mlflow.precision.dense.sensitivity import block_damage, block_sizes
from qagent_mlflow.precision.quantize.worker import serve


def rank(job: dict[str, Any]) -> dict[str, Any]:
    source = inspect_checkpoint(job["source"])
    model, passages = load_for_scoring(source, source), [Passage(**passage) for passage in job["passages"]]
    return {
        "damage": block_damage(model, passages, job["bits"], job["group_size"]),
        "sizes": block_sizes(model),
    }


if __name__ == "__main__":
    serve(rank)
