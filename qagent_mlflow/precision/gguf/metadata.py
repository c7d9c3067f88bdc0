"""Reads what a GGUF file says about itself, and what its tensors really are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.digests import remembered
from qagent_mlflow.precision.gguf.names import FLOAT_TYPES

# Arrays longer than this are vocabularies. Shorter ones have a value for each layer.
_LONGEST_ARRAY = 1024


@dataclass(frozen=True)
class GgufMetadata:
    # The file's key-value pairs, without its vocabulary.
    values: dict[str, Any]
    # The number of weights of each tensor type, such as q4_k or f32.
    weights_by_type: dict[str, int]
    tensor_bytes: int
    # The type that the file names, such as q4_k_m. It is None if the file names none.
    named_type: str | None

    @property
    def architecture(self) -> str:
        return str(self.values.get("general.architecture", ""))

    @property
    def parameters(self) -> int:
        return sum(self.weights_by_type.values())

    @property
    def bits_per_weight(self) -> float:
        return round(8 * self.tensor_bytes / self.parameters, 2)

    @property
    def type(self) -> str:
        """The file's type, such as f16 or q4_k_m. Where the name contradicts the tensors, they decide."""
        counts = Counter(self.weights_by_type)
        if not (quantized := [name for name, _ in counts.most_common() if name not in FLOAT_TYPES.values()]):
            return counts.most_common(1)[0][0]
        return quantized[0] if self.named_type in (None, *FLOAT_TYPES.values()) else str(self.named_type)

    @property
    def chat_template(self) -> str | None:
        """The template that llama-server uses for a request with tools."""
        template = self.values.get("tokenizer.chat_template.tool_use") or self.values.get(
            "tokenizer.chat_template"
        )
        return str(template) if template else None

    def size(self, key: str) -> int:
        """Return one of the architecture's sizes, such as `context_length`, or 0 if the file lacks it."""
        value = self.values.get(f"{self.architecture}.{key}", 0)
        return int(max(value) if isinstance(value, list) else value)

    @property
    def head_width(self) -> int:
        heads = self.size("attention.head_count")
        return self.size("attention.key_length") or self.size("embedding_length") // max(heads, 1)

    @property
    def cached_values_per_token(self) -> int:
        """The numbers that the KV cache holds for a token. It is too high for sliding-window layers."""
        heads = self.values.get(
            f"{self.architecture}.attention.head_count_kv", self.size("attention.head_count")
        )
        in_all_layers = sum(heads) if isinstance(heads, list) else heads * self.size("block_count")
        return int(
            in_all_layers * (self.head_width + (self.size("attention.value_length") or self.head_width))
        )


def read_metadata(shards: Sequence[Path]) -> GgufMetadata:
    """Read a model's files. The first holds the key-value pairs, and each holds some of the tensors."""
    # The reader takes seconds, because it parses the whole vocabulary.
    parts = [remembered(path, "gguf-header", _read_header) for path in shards]
    weights = sum((Counter(part["weights"]) for part in parts), Counter[str]())
    values = parts[0]["values"]
    if not weights or values.get("general.type", "model") != "model":
        kind = values.get("general.type") if weights else "vocabulary"
        raise InputError(
            f"{shards[0]} is a GGUF file of the kind '{kind}', and holds no language model. Give the "
            "model's own file."
        )
    return GgufMetadata(
        values, dict(weights.most_common()), sum(part["bytes"] for part in parts), parts[0]["type"]
    )


def _read_header(path: Path) -> dict[str, Any]:
    # The import takes a while, and most commands see no GGUF file.
    import gguf

    try:
        reader = gguf.GGUFReader(path)
        values = {
            key: field.contents() for key, field in reader.fields.items() if len(field.data) <= _LONGEST_ARRAY
        }
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(
            f"{path} is not a whole GGUF file ({error}). Download it again, and check that it is not a "
            "Git LFS pointer. If it has a very new type, upgrade the gguf package."
        ) from None
    weights = Counter[str]()
    for tensor in reader.tensors:
        weights[tensor.tensor_type.name.lower()] += int(tensor.n_elements)
    names = {kind.value: kind.name.partition("_")[2].lower() for kind in gguf.LlamaFileType}
    return {
        "values": {key: value for key, value in values.items() if not key.startswith("tokenizer.ggml.")},
        "weights": weights,
        "bytes": sum(int(tensor.n_bytes) for tensor in reader.tensors),
        "type": names.get(values.get("general.file_type", -1)) or None,
    }
