"""The tags that describe a registered version, and what can be read back from them."""

import json
from dataclasses import dataclass

from qagent_mlflow.manifest import FLOAT_DTYPES, Manifest, PrecisionSpec
from qagent_mlflow.precision.declarations import address
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.registry.stack import CHECKPOINT_FOLDER
from qagent_mlflow.tracking.registry import Version

HASH, BYTES, PRECISION = "qagent.checkpoint_hash", "qagent.checkpoint_bytes", "qagent.precision"
SEED, EPISODES, REPAIR = "qagent.seed", "qagent.episodes", "qagent.repair_prompt."
VERDICT, POLICY_HASH, BASELINE = "qagent.verdict", "qagent.policy_hash", "qagent.baseline"
LIMIT = "qagent.limit"
GATE_RUN = "qagent.gate_run"
# Followed by an alias: the version that held it before, and what was unsafe about replacing that one.
PREVIOUS, PROMOTION_WARNINGS = "qagent.previous.", "qagent.promotion_warnings."
# Followed by an alias: the gate's run that moved it here.
PROMOTED_BY = "qagent.promoted_by."
_CHECKPOINT, _SPEC, _QUANTIZATION = "qagent.checkpoint", "qagent.precision_spec", "qagent.quantization"
# Unity Catalog may cut `qagent.serving` short, so what the gate reads of it has tags of its own.
_SERVING, _BACKEND = "qagent.serving", "qagent.backend"
_CACHE, _TEMPLATE = "qagent.kv_cache", "qagent.chat_template_hash"
_PARSING, _SAMPLING = "qagent.parsing", "qagent.sampling"
_PARSING_FIELDS = {"tool_format", "tool_parser", "reasoning_parser"}
_UNQUANTIZED_CACHES = ("auto", "f16", "f32", *FLOAT_DTYPES, *FLOAT_DTYPES.values())
_ENDPOINT = "endpoint"


@dataclass(frozen=True)
class Served:
    """How weights were served, as far as that decides whether two runs measured the same thing."""

    # None for an endpoint, whose engine qagent did not start.
    backend: str | None
    # The KV cache's type if it is quantized.
    kv_cache: str | None
    chat_template_hash: str | None


def served_in(manifest: Manifest) -> Served:
    engine, cache = manifest.engine, manifest.engine.kv_cache_dtype
    if engine.is_endpoint and not cache:
        # Of an endpoint's cache, only its label may speak.
        cache = Precision(manifest.weights.precision or "").kv_cache
    return Served(
        None if engine.is_endpoint else engine.backend,
        None if cache in _UNQUANTIZED_CACHES else cache,
        engine.chat_template_hash,
    )


def served_by(version: Version) -> Served | None:
    """Return None for a version that qagent did not register."""
    if backend := version.tag(_BACKEND):
        return Served(None if backend == _ENDPOINT else backend, version.tag(_CACHE), version.tag(_TEMPLATE))
    return None


def has_same_engine(first: Version, second: Version) -> bool:
    return first.tag(_SERVING) == second.tag(_SERVING)


def is_model(version: Version) -> bool:
    """Return whether the version is an MLflow model with a stack file, and not bare weights."""
    return version.tag(_CHECKPOINT) is not None


def weights_address(version: Version) -> str:
    """Return where the weights are: on the hub, at an address that was declared, or within the version."""
    place = version.tag(_CHECKPOINT)
    return f"{version.uri}/{place}" if place == CHECKPOINT_FOLDER else place or version.source.rstrip("/")


def precision_of(version: Version) -> PrecisionSpec:
    """Return the precision as it was recorded, or else as its label claims."""
    if stored := version.tag(_SPEC):
        return PrecisionSpec.model_validate_json(stored)
    return PrecisionSpec.of_label(version.tag(PRECISION) or "")


def has_quantized_weights(version: Version) -> bool:
    return bool(version.tag(_QUANTIZATION)) or precision_of(version).is_quantized


def repair_prompts(manifest: Manifest | None) -> dict[str, str | None]:
    return {name: suite.repair_prompt for name, suite in manifest.suites.items()} if manifest else {}


def tags_of(manifest: Manifest) -> dict[str, str]:
    weights, served = manifest.weights, served_in(manifest)
    tags = {
        PRECISION: weights.precision,
        _SPEC: weights.spec.model_dump_json(exclude_defaults=True),
        _CHECKPOINT: address(weights) or CHECKPOINT_FOLDER,
        HASH: weights.checkpoint_hash,
        BYTES: weights.checkpoint_bytes,
        "qagent.checkpoint_declared": str(weights.declared).lower(),
        SEED: manifest.seed,
        EPISODES: manifest.planned,
        LIMIT: "auto" if any(map(manifest.is_sequential, manifest.suites)) else None,
        _BACKEND: served.backend or _ENDPOINT,
        _CACHE: served.kv_cache,
        _TEMPLATE: served.chat_template_hash,
        _SERVING: manifest.engine.model_dump_json(exclude_none=True),
        _PARSING: manifest.engine.model_dump_json(include=_PARSING_FIELDS, exclude_none=True),
        _SAMPLING: manifest.sampling.model_dump_json(exclude_none=True),
        _QUANTIZATION: weights.quantization and json.dumps(weights.quantization),
    } | {REPAIR + suite: prompt for suite, prompt in repair_prompts(manifest).items()}
    return {key: str(value) for key, value in tags.items() if value is not None}
