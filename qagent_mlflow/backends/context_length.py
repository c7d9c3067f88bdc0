"""The context that a server gets when the user names none."""

from qagent_mlflow.precision.checkpoint import Checkpoint

_DEFAULT_CONTEXT = 32_768


def default_context_length(checkpoint: Checkpoint, max_tokens: int | None) -> int | None:
    """Return the context to serve, or None for the model's whole length. It is the same for every precision.

    An engine's own default is the model's whole length, and it refuses to start if that does not fit beside
    the weights. A 16-bit baseline could then fail where its 4-bit candidates start.
    """
    wanted = max(_DEFAULT_CONTEXT, 2 * (max_tokens or 0))
    return wanted if (checkpoint.context_length or 0) > wanted else None
