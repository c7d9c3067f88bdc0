"""Hashes JSON values."""

import hashlib
import json


def content_hash(value: object) -> str:
    """Return SHA-256 of a JSON value, whatever the order of its keys. Stored records depend on it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
