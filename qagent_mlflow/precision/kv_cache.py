"""The names of KV-cache types."""

_FLOATS = {
    "f16": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "fp32": "float32",
}


def cache_type_name(text: str) -> str:
    """Return the spelling that the manifest has for a type, whichever engine's spelling is given."""
    return _FLOATS.get(text, text)
