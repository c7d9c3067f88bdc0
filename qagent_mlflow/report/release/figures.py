"""A candidate's size, speed and memory, beside its baseline's."""

from collections.abc import Callable

from qagent_mlflow.analysis.compare.cost import cost, why_not_comparable
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import size_of
from qagent_mlflow.report.release.records import Figure

_MEMORY_TITLES = {"process": "Peak memory", "gpu_weights": "GPU memory for weights"}


def shown_bytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 999.5e6 else f"{size / 1e6:.3g} MB"


def bits_and_bytes(run: Run) -> tuple[float | None, int | None]:
    if not run.manifest:
        return None, None
    bits, size = size_of(run.manifest.weights)
    return bits or run.manifest.engine.served_spec.bits, size


def size_figure(size: int | None, baseline: Run) -> Figure | None:
    return _figure("size", "Size", size, bits_and_bytes(baseline)[1], shown_bytes) if size else None


def gains(baseline: Run, candidate: Run) -> tuple[list[Figure], str]:
    """Return the figures that can be compared, and a sentence on those that cannot."""
    theirs, ours = cost(baseline), cost(candidate)
    same_memory = ours.memory_kind == theirs.memory_kind
    forms: dict[str, tuple[str, Callable[[float], str]]] = {
        "throughput": ("Tokens a second", _rate),
        "latency_median": ("Latency, median", _seconds),
        "latency_p95": ("Latency, 95th percentile", _seconds),
    }
    values = {key: (getattr(ours, key), getattr(theirs, key)) for key in forms}
    if same_memory and (title := _MEMORY_TITLES.get(ours.memory_kind or "")):
        forms["memory"], values["memory"] = (title, shown_bytes), (ours.memory_bytes, theirs.memory_bytes)
    found = [
        _figure(key, title, values[key][0], values[key][1], form)
        for key, (title, form) in forms.items()
        if all(values[key])
    ]
    if not found:
        return [], "Speed and memory are not shown, because the runs do not both record them."
    if cause := why_not_comparable(baseline, candidate):
        return [], f"Speed and memory are not compared, because {cause}."
    if any(run.manifest and run.manifest.engine.is_endpoint for run in (baseline, candidate)):
        return found, (
            "An endpoint does not reveal its memory, hardware or other load, so these speeds compare the two "
            "servers as they ran."
        )
    if found[-1].key != "memory":
        is_recorded = ours.memory_bytes and theirs.memory_bytes
        return found, f"Memory was not {'measured in the same way' if is_recorded else 'recorded'}."
    note = "Peak memory includes the KV cache and the engine's other caches, which can outweigh the weights."
    return found, note if ours.memory_kind == "process" else ""


def _figure(
    key: str, title: str, value: float, baseline: float | None, form: Callable[[float], str]
) -> Figure:
    return Figure(key, title, value, baseline, form(value), form(baseline) if baseline else "")


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 1 else f"{value * 1000:.3g} ms"
