"""The names of GGUF types and files."""

import re
from collections.abc import Collection
from pathlib import Path

# The types that qagent makes with llama-quantize, from the most bits to the fewest.
GGUF_TYPES = tuple(
    "q8_0 q6_k q5_1 q5_k_m q5_k_s q5_0 q4_1 q4_k_m q4_k_s q4_0 iq4_nl iq4_xs q3_k_l q3_k_m iq3_m q3_k_s "
    "iq3_s iq3_xs iq3_xxs q2_k q2_k_s iq2_m iq2_s iq2_xs iq2_xxs iq1_m iq1_s".split()
)
# llama-quantize refuses these without an importance matrix.
NEED_IMATRIX = tuple("iq3_xs iq3_xxs q2_k_s iq2_m iq2_s iq2_xs iq2_xxs iq1_m iq1_s".split())
# llama.cpp's name for each of torch's floating-point types.
FLOAT_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}

_FILE = re.compile(r"\.gguf(@[^/]*)?$", re.IGNORECASE)
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.gguf)", re.IGNORECASE)


def is_gguf(name: str | None) -> bool:
    """Return whether a checkpoint's name is a GGUF file, or a folder with no other model than such a file."""
    if not name:
        return False
    path = Path(name)
    if path.is_absolute() and path.is_dir():
        return not (path / "config.json").exists() and bool(
            models_among([file.name for file in path.iterdir()])
        )
    return bool(_FILE.search(name))


def shards_of(file: str) -> list[str]:
    """Return all the files of a model, given any one of them. llama.cpp is pointed at the first."""
    if not (shard := _SHARD.fullmatch(file)):
        return [file]
    stem, count, suffix = shard.groups()
    return [f"{stem}-{number:05}-of-{count}{suffix}" for number in range(1, int(count) + 1)]


def models_among(files: Collection[str]) -> list[str]:
    """Return the first file of each GGUF model."""
    # macOS puts a `._NAME` beside a file that it copies.
    visible = [file for file in files if not Path(file).name.startswith(".")]
    return sorted({shards_of(file)[0] for file in visible if file.lower().endswith(".gguf")})
