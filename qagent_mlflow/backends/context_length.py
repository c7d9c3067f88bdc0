"""Chooses and checks the context length that an engine runs with."""

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint

_DEFAULT_CONTEXT = 32_768


def checked_context_length(checkpoint: Checkpoint, wanted: int | None) -> int:
    """Return `wanted`, or else the model's whole length. It is for engines that do not check it."""
    trained = checkpoint.context_length
    if not (length := wanted or trained):
        raise InputError(f"{checkpoint.name} states no context length. Pass --context-length.")
    if trained and length > trained:
        raise InputError(
            f"{checkpoint.name} has a context of only {trained} tokens. Lower --context-length to that or "
            "less."
        )
    return length


def default_context_length(checkpoint: Checkpoint, max_tokens: int | None) -> int | None:
    """Return the context to serve, or None for the model's whole length. It is the same for every precision.

    An engine's own default is the model's whole length, and it refuses to start if that does not fit beside
    the weights. A 16-bit baseline could then fail where its 4-bit candidates start.
    """
    wanted = max(_DEFAULT_CONTEXT, 2 * (max_tokens or 0))
    return wanted if (checkpoint.context_length or 0) > wanted else None
