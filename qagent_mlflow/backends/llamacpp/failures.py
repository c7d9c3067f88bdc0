"""Finds in llama-server's log why it failed, and suggests the fix."""

import re
from collections.abc import Sequence

from qagent_mlflow.precision.gguf.programs import first_error

_HINTS = {
    r"out of memory|failed to allocate|unable to allocate": (
        "The model and its KV caches do not fit. Lower --concurrency or --context-length."
    ),
    r"unknown (model architecture|pre-tokenizer)|invalid ggml type": (
        "This build of llama.cpp is older than the model. Install a newer one."
    ),
    r"invalid argument|error while handling argument": (
        "Check llamacpp.args against `llama-server --help`. If the flag is qagent's, upgrade llama.cpp."
    ),
    r"flash.?att": (
        "A quantized KV cache needs flash attention, which is off or unsupported here. Turn it on in "
        "llamacpp.args, or leave the KV cache at 16 bits."
    ),
    r"template": "Give a template that llama.cpp can read, as --chat-template-file in llamacpp.args.",
}
# On a busy machine, llama.cpp often exits before it has written the last lines of its log.
_UNEXPLAINED_START = (
    "Its log ends without the cause. The usual ones are too little memory, and a build of llama.cpp that is "
    "older than the model."
)


def explain_failure(lines: Sequence[str]) -> str | None:
    """Return the cause and, where we know one, the fix. Return None if nothing is known."""
    # The log also holds the servers that ran before a restart. Each begins with its command.
    first = max((position for position, line in enumerate(lines) if line.startswith("$ ")), default=0)
    # An error before the last finished request was that request's, and did not end the server.
    start = max([first, *(position for position, line in enumerate(lines) if "stop processing" in line)])
    if not (cause := first_error(lines[start:])):
        return None if any("listening" in line for line in lines[first:]) else _UNEXPLAINED_START
    hints = (advice for sign, advice in _HINTS.items() if re.search(sign, cause, re.IGNORECASE))
    return "\n".join(filter(None, [f"Cause: {cause}", next(hints, None)]))
