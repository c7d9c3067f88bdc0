"""A SOURCE is wherever a run's episodes are: an MLflow run, an output folder, or others' results."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.error_rules import read_rules
from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import read_episodes
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import read_results, results_name
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.store.link import as_run_id
from qagent_mlflow.store.origins import in_folder, in_store
from qagent_mlflow.store.stored_run import StoredRun

Source = str | Path | Run


def load_run(source: str | Path, *, error_rules: str | Path | None = None) -> StoredRun:
    """Load a run from a SOURCE. `error_rules` applies only to other benchmarks' result files."""
    rules = read_rules(Path(error_rules)) if error_rules else []
    path = user_path(source)
    if path.is_dir():
        return _from_folder(path, rules)
    if path.exists():
        imported = read_results(path, rules)
        return StoredRun(results_name(path), imported.episodes, None) if imported else _from_file(path)
    if is_version(source):
        return _from_version(str(source))
    if run_id := as_run_id(source):
        return _from_store(run_id)
    raise InputError(
        f"{source} is not a file, a folder, an MLflow run id or a models:/ version. Check the path or the id."
    )


def load_runs(sources: Sequence[Source], error_rules: str | Path | None) -> list[Run]:
    """Load the sources.

    Runs with the same name, such as two of one precision, are named after their paths.
    """
    runs = [
        source if isinstance(source, Run) else load_run(source, error_rules=error_rules) for source in sources
    ]
    for depth in (1, 2, 3):
        uses = Counter(run.name for run in runs)
        for position, source in enumerate(sources):
            if uses[runs[position].name] > 1 and not isinstance(source, Run):
                name = "/".join(Path(source).parts[-depth:]) or runs[position].name
                runs[position] = replace(runs[position], name=name)
    return runs


def is_version(source: Source) -> bool:
    return isinstance(source, str) and source.strip().lower().startswith("models:")


def _from_version(uri: str) -> StoredRun:
    from qagent_mlflow.registry.evidence import check_own_run
    from qagent_mlflow.tracking.registry import find_version

    version = find_version(uri)
    if not version.run_id:
        raise InputError(
            f"{version.uri} is not linked to an MLflow run, so qagent cannot find its episodes. Give the "
            "run that evaluated it, and name the version with --version."
        )
    run = _from_store(version.run_id)
    check_own_run(version, run)
    return replace(run, name=f"{version.name} v{version.number} ({run.name})")


def _from_store(run_id: str) -> StoredRun:
    from qagent_mlflow.tracking.evidence import download_run
    from qagent_mlflow.tracking.store import children_of, find_run

    tracked = find_run(run_id)
    with tempfile.TemporaryDirectory() as folder:
        if download_run(run_id, Path(folder)):
            run = _read_run(Path(folder, EPISODES_FILE), tracked.info.run_name)
            return in_store(run, tracked) if run.manifest else run
    names = ", ".join(f"{child.info.run_id} ({name})" for name, child in children_of(tracked).items())
    raise InputError(
        f"Run {run_id} has no {EPISODES_FILE}." + (f" Name one of its children: {names}." if names else "")
    )


def run_id_of(source: str | Path) -> str | None:
    """Return the MLflow run behind a run id or a version, or None for a file."""
    if not is_version(source):
        return as_run_id(source)
    from qagent_mlflow.tracking.registry import find_version

    return find_version(str(source)).run_id


def _from_folder(folder: Path, rules: Sequence[Rule]) -> StoredRun:
    for name in (EPISODES_FILE, f"{EPISODES_FILE}.gz"):
        if (folder / name).exists():
            return _from_file(folder / name)
    if imported := read_results(folder, rules):
        return StoredRun(results_name(folder), imported.episodes, None)
    runs = [*folder.glob(f"*/{EPISODES_FILE}"), *folder.glob("*/result.json")]
    if inner := ", ".join(str(path.parent) for path in sorted(runs)):
        raise InputError(f"{folder} has no {EPISODES_FILE}. Name one of the runs in it: {inner}")
    raise InputError(
        f"{folder} has no {EPISODES_FILE}. Name the --output folder of an evaluation, or a file of results."
    )


def _from_file(path: Path) -> StoredRun:
    run = _read_run(path)
    return in_folder(run, path.parent) if run.manifest else run


def _read_run(path: Path, name: str | None = None) -> StoredRun:
    episodes = read_episodes(path)
    if not episodes:
        raise InputError(
            f"{name or path} holds no episodes, so the run probably stopped before its first one. Repeat "
            "the command that made it."
        )
    # A manifest describes the episodes file of its folder, and no other file that lies there.
    is_journal = path.name.removesuffix(".gz") == EPISODES_FILE
    beside = path.with_name(MANIFEST_FILE)
    fallback = path.absolute().parent.name if is_journal else path.name
    if not (is_journal and beside.exists()):
        return StoredRun(name or fallback, episodes, None)
    manifest = read_manifest(beside, name)
    return StoredRun(name or manifest.weights.precision or fallback, episodes, manifest, manifest.role)
