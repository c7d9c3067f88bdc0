"""Describes what a server did that changed the test itself. A run with such a change cannot pass the gate."""

from collections.abc import Iterable, Iterator

from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import Manifest, ServerChanges


def server_changes(episodes: Iterable[Episode], manifest: Manifest | None) -> Iterator[str]:
    """Yield one message for each kind of change. Without a manifest, the episodes show them."""
    found = manifest.server_changes if manifest else ServerChanges()
    for episode in () if manifest else episodes:
        found = found.including(episode)
    if found.cut_prompts:
        yield (
            f"The server silently cut the prompt in {found.cut_prompts} episodes, and may have in others. "
            "Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), and run again in a new --output."
        )
    if len(found.models) > 1:
        yield (
            f"The served model changed during the run: replies came from {' and '.join(found.models)}. "
            "Pin the endpoint to one model, and run again in a new --output."
        )
