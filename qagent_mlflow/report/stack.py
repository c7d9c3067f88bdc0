"""Lists how a candidate's stack differs from its baseline's: weights, engine, KV cache, template, parsers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from qagent_mlflow.analysis.manifest_diff import engine_changes, is_another_engine
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Engine, Manifest, Weights

WEIGHTS = "weights"
_HASH_DIGITS = 8
# The plain name of each field of Engine. A field that is not here is shown under its own name.
PART_NAMES = {
    "settings.attention_backend": "attention kernel",
    "settings.history_repairs": "repairs of the history",
    "settings.template_omits": "parts left out of the history",
    "settings.sampling_not_sent": "settings that the server refuses",
    "settings.sampling_ignored": "settings that the server ignores",
    "version": "engine version",
    "kv_cache_dtype": "KV cache",
    "compute_dtype": "compute type",
    "chat_template_hash": "chat template",
    "tool_format": "tool-call format",
    "settings.args": "engine arguments",
    "settings.activation_dtype": "activations",
    "settings.tensor_parallel": "GPUs per model",
    "settings.template_history": "form of the history",
}
# These are shown as part of the weights, the model or the engine, or follow from the template.
_SHOWN_ELSEWHERE = (
    "backend",
    "name",
    "served_model",
    "reasons",
    "revealed.quantization",
    "revealed.bits_per_weight",
    "revealed.digest",
)


@dataclass(frozen=True)
class StackDifference:
    part: str
    baseline: str
    candidate: str

    def __str__(self) -> str:
        return f"{self.part} ({self.candidate} against {self.baseline})"


def stack_differences(baseline: Run, candidate: Run) -> list[StackDifference]:
    """Return every known difference. A run without a manifest says nothing of its stack."""
    if not (baseline.manifest and candidate.manifest):
        return []
    manifests = baseline.manifest, candidate.manifest
    return [*_in_weights(*manifests), *_in_engines(baseline.manifest.engine, candidate.manifest.engine)]


def stack_sentence(differences: Sequence[StackDifference]) -> str:
    """Describe the differences. With several, nobody can tell which of them changed the agent."""
    listed = f"Its stack differs from the baseline's in: {'; '.join(map(str, differences))}."
    if len(differences) == 1:
        return listed
    return (
        f"{listed} Any of these {len(differences)} may be behind a change. To find which, vary one at a time."
    )


def describe_engine(engine: Engine) -> str:
    name = " ".join(
        filter(None, [engine.name or ("" if engine.is_endpoint else engine.backend), engine.version])
    )
    if not engine.is_endpoint:
        return name
    return f"an endpoint with {name}" if name else "an endpoint"


def describe_weights(manifest: Manifest) -> str:
    """Return the weights' type in a few words, such as `q4_k_m at 5.30 bits a weight`."""
    weights, revealed = manifest.weights, manifest.engine.revealed
    stored, spec = weights.quantization or {}, weights.spec
    name = stored.get("type") or revealed.get("quantization")
    if not name and stored.get("method"):
        group = f" in groups of {stored['group_size']}" if stored.get("group_size") else ""
        name = f"{stored['method']}{stored.get('bits') or ''}{group}"
    name = name or (None if manifest.engine.is_endpoint else spec.load_type) or weights.precision or "unknown"
    bits = stored.get("bits_per_weight") or revealed.get("bits_per_weight")
    return f"{name} at {float(str(bits)):.2f} bits a weight" if bits else str(name)


def _in_weights(baseline: Manifest, candidate: Manifest) -> Iterator[StackDifference]:
    first, second = baseline.weights, candidate.weights
    # An endpoint's name for its model is all that tells its weights apart, and so is no second difference.
    if first.model != second.model and not (baseline.engine.is_endpoint or candidate.engine.is_endpoint):
        yield StackDifference("model", first.model, second.model)
    kinds = describe_weights(baseline), describe_weights(candidate)
    if baseline.engine.is_endpoint and candidate.engine.is_endpoint and first.model != second.model:
        kinds = f"{kinds[0]}, served as {first.model}", f"{kinds[1]}, served as {second.model}"
    digests = [
        manifest.weights.checkpoint_hash or manifest.engine.revealed.get("digest")
        for manifest in (baseline, candidate)
    ]
    if kinds[0] != kinds[1]:
        yield StackDifference(WEIGHTS, *kinds)
    elif _calibration(first) != _calibration(second):
        yield StackDifference("calibration", _calibration(first), _calibration(second))
    elif all(digests) and digests[0] != digests[1]:
        yield StackDifference(
            WEIGHTS, *(f"{kinds[0]}, hash {str(digest)[:_HASH_DIGITS]}" for digest in digests)
        )


def _calibration(weights: Weights) -> str:
    stored = weights.quantization or {}
    if not (text := stored.get("calibration_sha256")):
        return "an importance matrix" if stored.get("imatrix") else "none"
    limit = stored.get("calibration_token_limit")
    return f"text {str(text)[:_HASH_DIGITS]}" + (f", {limit} tokens" if limit else "")


def _in_engines(baseline: Engine, candidate: Engine) -> Iterator[StackDifference]:
    another = is_another_engine(baseline, candidate)
    if another:
        yield StackDifference("engine", describe_engine(baseline), describe_engine(candidate))
    for change in engine_changes(baseline, candidate):
        key, values = change.key.removeprefix("engine."), (change.first, change.second)
        # Each engine records other facts, so what one of two engines lacks is unknown and not absent.
        is_unknown = another and None in values and (key != "settings.args" or not any(values))
        if not (key in _SHOWN_ELSEWHERE or is_unknown or (another and key == "version")):
            yield StackDifference(part_name(key), *(_shown(key, value) for value in values))


def part_name(key: str) -> str:
    """Return the plain name of a manifest's key."""
    if key.startswith("suites."):
        return f"the modules that the domain {key.split('.')[1]} imports"
    key = key.removeprefix("engine.")
    return PART_NAMES.get(key) or key.rpartition(".")[2].replace("_", " ")


def _shown(key: str, value: JsonValue) -> str:
    if value in (None, ""):
        return "none"
    return str(value)[:_HASH_DIGITS] if key.endswith("_hash") else str(value)
