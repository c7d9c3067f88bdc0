"""Loads a checkpoint's tokenizer without its weights."""

from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import one_line
from qagent_mlflow.precision.checkpoint import Checkpoint


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    from transformers import AutoTokenizer

    repository = checkpoint.repository()
    folder = repository.fetch(repository.small_files())
    fix = "Copy the tokenizer's files from the original model into the checkpoint."
    # Given no files at all, transformers makes up a tokenizer with an empty vocabulary.
    if not any(
        word in file for file in repository.files for word in ("tokenizer.", "vocab", ".model", "tekken")
    ):
        raise InputError(f"{checkpoint.name} has no tokenizer. {fix}")
    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # The tokenizers library raises bare Exception for a damaged file.
    except Exception as error:
        raise InputError(
            f"Cannot load the tokenizer of {checkpoint.name}: {one_line(error)}. {fix}"
        ) from None
