"""The file in an output folder that names its MLflow run."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from qagent_mlflow.io.output_folder import save_file

_LINK_FILE = "mlflow.json"
_RUN_ID = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class RunLink:
    run_id: str | None = None
    # Whether that run has all that the folder has.
    logged: bool = False
    # The runs that it extends.
    earlier: tuple[str, ...] = ()


def as_run_id(source: str | Path) -> str | None:
    text = str(source).strip().lower()
    return text if _RUN_ID.fullmatch(text) and not Path(source).exists() else None


def read_link(folder: Path) -> RunLink:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((folder / _LINK_FILE).read_bytes())
        return RunLink(as_run_id(stored["run_id"]), bool(stored["logged"]), tuple(stored["earlier"]))
    return RunLink()


def write_link(folder: Path, run_id: str, *, logged: bool) -> None:
    old = read_link(folder)
    earlier = tuple(linked for linked in (*old.earlier, old.run_id) if linked and linked != run_id)
    save_file(folder / _LINK_FILE, json.dumps(asdict(RunLink(run_id, logged, earlier))) + "\n")
