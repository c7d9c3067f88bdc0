"""Reads the Prometheus page of vLLM or llama.cpp."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

_COUNTERS = {
    f"vllm:{name}_total": name
    for name in ("generation_tokens", "prompt_tokens", "prefix_cache_hits", "prefix_cache_queries")
} | {"llamacpp:n_decode_total": "decode_steps"}


def counters(page: bytes) -> Counter[str]:
    """Return the counters that show work being done, summed over engines. Other servers give none."""
    found = Counter[str]()
    with suppress(ValueError, OverflowError):
        for sample in _samples(page):
            if name := _COUNTERS.get(sample.name):
                found[name] += int(sample.value)
    return found


def labels_of(page: bytes, name: str) -> dict[str, str]:
    with suppress(ValueError):
        return next((dict(sample.labels) for sample in _samples(page) if sample.name == name), {})
    return {}


def _samples(page: bytes) -> Iterator[Sample]:
    for family in text_string_to_metric_families(page.decode(errors="replace")):
        yield from family.samples
