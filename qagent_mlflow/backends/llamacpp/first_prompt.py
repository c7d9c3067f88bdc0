"""Has llama-server read a run's first prompt once, for all of its slots.

Each slot has a cache of its own, so each would read the suite's system prompt again, which takes minutes on a
CPU. The server can save a slot's cache to a file, and restore that into another slot.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qagent_mlflow.backends.server.client import Client
from qagent_mlflow.errors import SetupFault

_FILE = "first-prompt.bin"


async def share_prompt(slots: int, folder: Path, client: Client, body: Mapping[str, Any]) -> None:
    """Give every slot the request's prompt. `folder` is the server's --slot-save-path."""
    file = {"filename": _FILE}
    try:
        # The request itself follows, and meets any fault again.
        with suppress(SetupFault):
            await client.complete_once({**body, "id_slot": 0})
            if await client.document("/slots/0?action=save", file):
                for slot in range(1, slots):
                    await client.document(f"/slots/{slot}?action=restore", file)
    finally:
        (folder / _FILE).unlink(missing_ok=True)
