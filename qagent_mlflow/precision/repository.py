"""A checkpoint's files, whether they lie in a folder, on the hub, or only in the hub's cache."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors as hub_errors

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.io.text import read_text
from qagent_mlflow.precision.gguf.names import is_gguf, models_among, shards_of

CONFIG = "config.json"

_HUB_SECONDS = 10
_NAMED_TEMPLATES = "additional_chat_templates"
_SMALL_SUFFIXES = (".json", ".jinja", ".txt", ".model", ".tiktoken")
_NOT_OURS = ("params.json", "trainer_state.json")


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str | None
    folder: Path
    files: frozenset[str]

    def fetch(self, files: Collection[str]) -> Path:
        """Download any of these files that are missing, and return their folder."""
        if missing := [file for file in files if not (self.folder / file).is_file()]:
            with _hub_errors(self.name, self.commit):
                if len(missing) == 1:
                    huggingface_hub.hf_hub_download(self.name, missing[0], revision=self.commit)
                else:
                    huggingface_hub.snapshot_download(self.name, revision=self.commit, allow_patterns=missing)
        return self.folder

    def text(self, file: str) -> str | None:
        return read_text(self.fetch([file]) / file, "model file") if file in self.files else None

    def document(self, file: str) -> dict[str, Any]:
        """Return a JSON file's object; empty if there is no such file."""
        text = self.text(file)
        try:
            document = {} if text is None else json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(f"{file} of {self.name} is not valid JSON: {error}. Repair the file.") from None
        if not isinstance(document, dict):
            raise InputError(f"{file} of {self.name} is not a JSON object. Repair the file.")
        return document

    def weight_files(self) -> list[str]:
        """Return the files of one copy of the weights. Repositories often hold them in several formats."""
        if CONFIG not in self.files and models_among(self.files):
            return sorted(self.files)
        for whole in ("model.safetensors", "pytorch_model.bin"):
            if whole in self.files:
                return [whole]
            if shards := sorted(set(self.document(f"{whole}.index.json").get("weight_map", {}).values())):
                if missing := [shard for shard in shards if shard not in self.files]:
                    raise InputError(
                        f"{self.name} lacks {len(missing)} of its {len(shards)} weight files, such as "
                        f"{missing[0]}. Download or copy it again."
                    )
                return shards
        # Early GPTQ checkpoints name their one file after their settings.
        others = [file for file in self.files if file.endswith(".safetensors") and "/" not in file]
        if len(others) == 1 and not others[0].startswith("adapter_") and "-of-" not in others[0]:
            return others
        raise InputError(
            f"{self.name} has no weights (model.safetensors, pytorch_model.bin, or shards with an index). "
            "Give a complete checkpoint in Hugging Face's format."
        )

    def small_files(self) -> list[str]:
        """Return the configs, tokenizer and chat templates."""
        return sorted(
            file
            for file in self.files
            if file.rpartition("/")[0] in ("", _NAMED_TEMPLATES)
            and (file.endswith(_SMALL_SUFFIXES) or file.startswith("tokenizer.model"))
            and not file.startswith(".")
            and file not in _NOT_OURS
        )


def open_repository(name: str, revision: str | None) -> Repository:
    """Open a checkpoint's files. `name` is an absolute folder or a hub id, or a GGUF file in either."""
    if is_gguf(name):
        return _local_gguf(Path(name)) if Path(name).is_absolute() else _gguf_on_hub(name, revision)
    if not Path(name).is_absolute():
        return _on_hub(name, revision)
    folder = Path(name)
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"The checkpoint {name} {problem}. Give the folder that holds {CONFIG}.")
    repository = Repository(name, None, folder, _files_in(folder))
    if CONFIG not in repository.files:
        raise InputError(_no_config(name, repository.files))
    return repository


def _local_gguf(path: Path) -> Repository:
    """Open a GGUF model. Its repository has its own files only, though their folder may hold other models."""
    if path.is_dir():
        if len(models := models_among(_files_in(path))) > 1:
            raise InputError(_no_config(str(path), models))
        path /= models[0]
    shards = shards_of(path.name)
    if missing := [shard for shard in shards if not (path.parent / shard).is_file()]:
        raise InputError(
            f"The GGUF file {path.parent / missing[0]} does not exist. Check the path, or for a file on the "
            "hub write ORG/REPOSITORY/FILE.gguf."
        )
    return Repository(str(path.parent / shards[0]), None, path.parent, frozenset(shards))


@functools.cache
def _gguf_on_hub(name: str, revision: str | None) -> Repository:
    """Download the GGUF model ORG/REPOSITORY/FILE.gguf, since its metadata is inside its files."""
    owner, model, file = name.split("/", 2)
    shards, folder = shards_of(file), None
    with _hub_errors(name, revision):
        for shard in shards:
            # The later shards come from the same commit as the first.
            path = huggingface_hub.hf_hub_download(
                f"{owner}/{model}", shard, revision=folder.name if folder else revision
            )
            folder = Path(path).parents[shard.count("/")]
    assert folder
    names = frozenset(Path(shard).name for shard in shards)
    return Repository(f"{owner}/{model}/{shards[0]}", folder.name, (folder / file).parent, names)


def _files_in(folder: Path) -> frozenset[str]:
    paths = [*folder.glob("*"), *folder.glob(f"{_NAMED_TEMPLATES}/*")]
    return frozenset(path.relative_to(folder).as_posix() for path in paths if path.is_file())


# Cached so that a hub that does not answer is waited for once.
@functools.cache
def _on_hub(name: str, revision: str | None) -> Repository:
    try:
        with _hub_errors(name, revision):
            info = huggingface_hub.model_info(name, revision=revision, timeout=_HUB_SECONDS)
    except InputError:
        if cached := _in_hub_cache(name, revision):
            return cached
        raise
    files = frozenset(sibling.rfilename for sibling in info.siblings or ())
    if CONFIG not in files:
        raise InputError(_no_config(name, files))
    with _hub_errors(name, revision):
        # Asking by the branch's name makes the cache remember its commit, which offline use needs.
        folder = Path(huggingface_hub.hf_hub_download(name, CONFIG, revision=revision)).parent
    return Repository(name, folder.name, folder, files)


def _in_hub_cache(name: str, revision: str | None) -> Repository | None:
    with contextlib.suppress(hub_errors.HFValidationError, InputError):
        config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
        if isinstance(config, str):
            folder = Path(config).parent
            repository = Repository(name, folder.name, folder, _files_in(folder))
            repository.weight_files()
            return repository
    return None


def _no_config(name: str, files: Collection[str]) -> str:
    if "adapter_config.json" in files:
        return f"{name} is an adapter, not a whole model. Merge it into its base model first."
    if models := models_among(files):
        return f"{name} holds GGUF files. Name one of them, such as {name}/{models[0]}."
    return f"{name} has no {CONFIG}. Give a checkpoint in Hugging Face's format."


@contextlib.contextmanager
def _hub_errors(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    # The hub's client lets its HTTP library's errors through, and that library differs between versions.
    except Exception as error:
        raise InputError(_explain(error, name, revision)) from None


def _explain(error: Exception, name: str, revision: str | None) -> str:
    log_in = "run `hf auth login` or set HF_TOKEN"
    if isinstance(error, hub_errors.HFValidationError):
        return f"The model '{redact(name)}' is neither a folder nor a hub id (org/name). Check the name."
    if isinstance(error, hub_errors.GatedRepoError):
        return f"The model {name} is gated. Accept its terms at https://huggingface.co/{name}, then {log_in}."
    if isinstance(error, hub_errors.RevisionNotFoundError):
        return f"The model {name} has no revision '{revision}'. Give one of its branches, tags or commits."
    if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return (
            f"The model {name} is not a folder here, and the hub does not have it or refuses it "
            f"(HTTP {error.response.status_code}). Check the name. If it is private, {log_in}."
        )
    if isinstance(error, hub_errors.OfflineModeIsEnabled):
        return (
            f"The model {name} is not a folder here, its weights are not in the hub's cache, and "
            "HF_HUB_OFFLINE is set. Check the name, or unset HF_HUB_OFFLINE."
        )
    reason = redact(next(iter(str(error).splitlines()), type(error).__name__))
    return (
        f"Cannot get the model {name} from the hub: {reason}. "
        "Check the network, HF_ENDPOINT and the free disk space, or give a folder."
    )
