"""OJBench's data set on the hub. It is 7.85 GB, so only the problems asked for are fetched."""

import contextlib
import logging
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors as hub_errors

from qagent_mlflow.envs.ojbench.rows import PROMPTS
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact

REPOSITORY = "He-Ren/OJBench_testdata"
REVISION = "61cf9986f22c25d08e1657b03742124099c74353"


def fetch_prompts() -> Path:
    """Download the prompt file unless it is cached, and return the data set's folder in the hub's cache."""
    with _hub_errors():
        prompts = huggingface_hub.hf_hub_download(REPOSITORY, PROMPTS, repo_type="dataset", revision=REVISION)
    return Path(prompts).parents[1]


def fetch_folders(root: Path, folders: Collection[Path]) -> None:
    prefixes = tuple(f"{folder.relative_to(root).as_posix()}/" for folder in folders)
    with _hub_errors():
        tree = huggingface_hub.list_repo_tree(
            REPOSITORY, recursive=True, repo_type="dataset", revision=REVISION
        )
        missing = [
            file
            for file in tree
            if isinstance(file, huggingface_hub.RepoFile)
            and file.path.startswith(prefixes)
            and not (root / file.path).exists()
        ]
    if not missing:
        return
    needed, free = sum(file.size for file in missing), shutil.disk_usage(root).free
    if needed > free:
        raise InputError(
            f"OJBench's test data needs {needed / 1e6:,.0f} MB more, and {root} has {free / 1e6:,.0f} MB "
            "free. Free some space, set HF_HUB_CACHE to a larger disk, or select fewer problems."
        )
    logging.getLogger(__name__).info("Downloading %.0f MB of OJBench's test data to %s", needed / 1e6, root)
    with _hub_errors():
        huggingface_hub.snapshot_download(
            REPOSITORY,
            repo_type="dataset",
            revision=REVISION,
            allow_patterns=[f"{prefix}*" for prefix in prefixes],
        )


@contextlib.contextmanager
def _hub_errors() -> Iterator[None]:
    try:
        yield
    # The hub's client lets its HTTP library's errors through, and that library differs between versions.
    except Exception as error:
        raise InputError(
            f"Cannot download OJBench ({REPOSITORY}): {_explain(error)} "
            "Or get the data set on another machine, and give its folder with --data."
        ) from None


def _explain(error: BaseException) -> str:
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, and the hub's cache lacks some of it. Unset HF_HUB_OFFLINE."
    # The client reports a failed request as a file that is missing from its cache.
    if isinstance(error, hub_errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return f"the hub refuses it (HTTP {error.response.status_code}). Check HF_ENDPOINT and HF_TOKEN."
    reason = redact(next(iter(str(error).splitlines()), type(error).__name__)).rstrip(".")
    return (
        f"{reason}. Check the network, HF_ENDPOINT and the disk, and run it again: finished files are kept."
    )
