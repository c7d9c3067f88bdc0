"""Describes a checkpoint from its JSON files or its GGUF metadata, without torch or transformers."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import PrecisionSpec
from qagent_mlflow.precision.digests import file_digest
from qagent_mlflow.precision.gguf.metadata import GgufMetadata, read_metadata
from qagent_mlflow.precision.gguf.names import FLOAT_TYPES, is_gguf
from qagent_mlflow.precision.repository import CONFIG, Repository, open_repository
from qagent_mlflow.precision.spec import absolute_if_local
from qagent_mlflow.precision.stored_format import GGUF, Quantization, read_quantization

_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")
# Where quantizers wrote their settings before config.json had a place for them.
_EARLY_SETTINGS = {"quantize_config.json": "gptq", "quant_config.json": "awq"}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None
    config: dict[str, Any]
    chat_template: str | None
    context_length: int | None
    quantization: Quantization | None
    # None for a checkpoint in Hugging Face's format.
    gguf: GgufMetadata | None = None

    @property
    def text_config(self) -> Mapping[str, Any]:
        """The language model's part of the config, which multimodal models nest."""
        return _text_config(self.config)

    @property
    def stored_dtype(self) -> str | None:
        stated = (
            part.get(key) for part in (self.config, self.text_config) for key in ("dtype", "torch_dtype")
        )
        return next(filter(None, stated), None)

    @property
    def pinned_name(self) -> str:
        return pinned_name(self.name, self.revision)

    def repository(self) -> Repository:
        return open_repository(self.name, self.revision)


@dataclass(frozen=True)
class Fingerprint:
    sha256: str
    # Of the weight files.
    size_bytes: int


def pinned_name(name: str, revision: str | None) -> str:
    """Return the name by which `inspect_checkpoint` finds exactly this revision."""
    return f"{name}@{revision}" if revision else name


def inspect_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Describe a checkpoint. `name` is a folder or a hub id, or a GGUF file in either.

    A name on the hub may end in `@revision`.
    """
    name = absolute_if_local(name.strip())
    if Path(name).is_absolute():
        if revision:
            raise InputError(
                f"{name} is on this machine, so it has no revision '{revision}'. Leave the revision out."
            )
    elif "@" in name:
        name, _, pinned = name.partition("@")
        if revision not in (None, pinned):
            raise InputError(f"{name} is given two revisions, '{pinned}' and '{revision}'. Remove one.")
        revision = pinned
    repository = open_repository(name, revision or None)
    if is_gguf(name):
        return _gguf_checkpoint(repository)
    config = repository.document(CONFIG)
    repository.weight_files()
    return Checkpoint(
        name=name,
        revision=repository.commit,
        config=config,
        chat_template=_chat_template(repository),
        context_length=_context_length(_text_config(config)),
        quantization=_quantization(repository, config),
    )


def download(checkpoint: Checkpoint) -> Path:
    """Return the folder with the configs, the tokenizer and one copy of the weights."""
    repository = checkpoint.repository()
    return repository.fetch([*repository.small_files(), *repository.weight_files()])


def fingerprint(checkpoint: Checkpoint) -> Fingerprint:
    """Hash the checkpoint's config and weights. This downloads the weights if they are not here yet."""
    folder = download(checkpoint)
    weights = [folder / file for file in checkpoint.repository().weight_files()]
    with ThreadPoolExecutor(4) as pool:
        digests = list(pool.map(file_digest, weights))
    if checkpoint.gguf:
        # The hash of a single file is its own SHA-256, which the hub and `sha256sum` show too.
        sha256 = digests[0] if len(digests) == 1 else content_hash(digests)
    else:
        sha256 = content_hash({"config": checkpoint.config, "weights": digests})
    return Fingerprint(sha256, sum(path.stat().st_size for path in weights))


def _gguf_checkpoint(repository: Repository) -> Checkpoint:
    metadata = read_metadata([repository.folder / file for file in repository.weight_files()])
    dtype = next((dtype for dtype, name in FLOAT_TYPES.items() if name == metadata.type), None)
    details = {
        "type": metadata.type,
        "bits_per_weight": metadata.bits_per_weight,
        "weights_by_type": metadata.weights_by_type,
        "imatrix": "quantize.imatrix.file" in metadata.values,
    }
    bits = PrecisionSpec.of_label(metadata.type).bits or int(metadata.bits_per_weight)
    return Checkpoint(
        name=repository.name,
        revision=repository.commit,
        config={"model_type": metadata.architecture, "dtype": dtype},
        chat_template=metadata.chat_template,
        context_length=metadata.size("context_length") or None,
        quantization=None if dtype else Quantization(GGUF, bits, None, settings=details),
        gguf=metadata,
    )


def _text_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    nested = config.get("text_config")
    return nested if isinstance(nested, Mapping) else config


def _chat_template(repository: Repository) -> str | None:
    """Return the chat template. Of several, it is the one that transformers and vLLM use with tools."""
    for file in ("additional_chat_templates/tool_use.jinja", "chat_template.jinja"):
        if text := repository.text(file):
            return text
    for file in ("tokenizer_config.json", "chat_template.json"):
        template = repository.document(file).get("chat_template")
        if isinstance(template, list):
            template = {item.get("name"): item.get("template") for item in template if isinstance(item, dict)}
        if isinstance(template, dict):
            template = template.get("tool_use") or template.get("default")
        if template and isinstance(template, str):
            return template
    return None


def _context_length(config: Mapping[str, Any]) -> int | None:
    length = next((config[key] for key in _CONTEXT_KEYS if isinstance(config.get(key), int)), None)
    rope = config.get("rope_parameters") or config.get("rope_scaling")
    # Qwen's way to lengthen the context is to add YaRN and leave max_position_embeddings as it was.
    if length and isinstance(rope, Mapping) and rope.get("rope_type", rope.get("type")) == "yarn":
        original = rope.get("original_max_position_embeddings") or length
        return max(int(length), int(original * (rope.get("factor") or 1)))
    return length


def _quantization(repository: Repository, config: Mapping[str, Any]) -> Quantization | None:
    for part in (config, _text_config(config)):
        settings = part.get("quantization_config") or part.get("compression_config")
        if isinstance(settings, Mapping):
            return read_quantization(settings)
    for file, method in _EARLY_SETTINGS.items():
        if settings := repository.document(file):
            return read_quantization({"quant_method": method} | settings)
    # NVIDIA's ModelOpt writes its settings beside the config.
    if isinstance(settings := repository.document("hf_quant_config.json").get("quantization"), Mapping):
        return read_quantization({"quant_method": "modelopt", **settings})
    return None
