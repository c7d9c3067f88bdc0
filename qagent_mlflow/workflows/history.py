"""`qagent history`: reads what each version of a model was and how it did, without downloading episodes."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from qagent_mlflow.analysis.history import ModelHistory, SuiteResult, VersionSummary
from qagent_mlflow.analysis.manifest_diff import hash_of_test
from qagent_mlflow.analysis.measures.lookup import AGENT_CHANNELS, names_in
from qagent_mlflow.analysis.measures.measure import Digest
from qagent_mlflow.io.output_folder import MANIFEST_FILE
from qagent_mlflow.manifest import Manifest, read_manifest
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.verdicts import latest_verdict
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.download import read_artifact
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.results import metric_name
from qagent_mlflow.tracking.store import existing_run, require_store


def history(name: str) -> ModelHistory:
    """Return every version of the registered model `name`, the oldest first."""
    name = name.strip().removeprefix("models:/")
    registry.check_name(name)
    require_store(f"the model {name}")
    aliases = registry.aliases_of(name)
    return ModelHistory(name, [_summary(version, aliases) for version in registry.versions_of(name)])


def _summary(version: Version, aliases: Mapping[str, str]) -> VersionSummary:
    size, verdict = version.tag(tags.BYTES), version.tag(tags.VERDICT)
    found = VersionSummary(
        version=int(version.number),
        created_at=datetime.fromtimestamp(version.created_at / 1000, UTC).isoformat(timespec="seconds"),
        aliases=sorted(alias for alias, number in aliases.items() if number == version.number),
        run_id=version.run_id,
        precision=version.tag(tags.PRECISION),
        checkpoint_hash=version.tag(tags.HASH),
        bytes=int(size) if size else None,
        verdict=verdict,
        verdict_by=verdict and "gate",
        baseline=version.tag(tags.BASELINE),
        replaced={alias: int(number) for alias, number in version.tags_under(tags.PREVIOUS).items()},
        promotion_warnings=[
            line for text in version.tags_under(tags.PROMOTION_WARNINGS).values() for line in text.split("\n")
        ],
    )
    # The run of a version from elsewhere may be of anything, such as its training.
    if not (served := tags.served_by(version)):
        return found
    found = replace(found, kv_cache=served.kv_cache, chat_template_hash=served.chat_template_hash)
    run = existing_run(version.run_id)
    manifest = read_artifact(run.info.run_id, MANIFEST_FILE, read_manifest) if run else None
    if not (run and manifest):
        return found
    if not verdict and (verdict := latest_verdict(version)):
        found = replace(found, verdict=verdict, verdict_by="sweep")
    engine = manifest.engine
    named = " ".join(filter(None, [engine.name, engine.version]))
    return replace(
        found,
        model=manifest.weights.model,
        engine=f"endpoint {named}".strip() if engine.is_endpoint else named or engine.backend,
        tool_parser=engine.tool_parser,
        repair=sorted({suite.repair_channel for suite in manifest.suites.values() if suite.repair_channel}),
        suites={suite: _result(manifest, suite, run.data.metrics) for suite in manifest.suites},
    )


def _result(manifest: Manifest, name: str, metrics: Mapping[str, float]) -> SuiteResult:
    def logged(*measures: str) -> dict[str, float]:
        keys = {measure: metric_name(f"{name}/{measure}") for measure in measures}
        return {measure: metrics[key] for measure, key in keys.items() if key in metrics}

    measures = logged(*names_in(Digest.HISTORY))
    errors = logged(*(f"errors/{channel}" for channel in AGENT_CHANNELS))
    if errors:
        measures["errors/all"] = sum(errors.values())
    return SuiteResult(
        measures, manifest.suites[name].tasks * manifest.trials, hash_of_test(manifest, name)[:12]
    )
