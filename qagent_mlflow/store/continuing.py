"""`sweep --extend SOURCE`: continues a candidate that another command played, and keeps its episodes."""

from pathlib import Path

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.config.loading import overlay, validated, write_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, locked
from qagent_mlflow.role import Role
from qagent_mlflow.store.baseline import StoredBaseline, load_with_config
from qagent_mlflow.store.extensions import extends
from qagent_mlflow.store.sources import is_version, load_run


def take_candidate(given: Config) -> tuple[Config, StoredBaseline | None]:
    """Return the given options laid over those of the run that --extend names, and that run."""
    if not given.extend:
        return given, None
    if not given.baseline or given.limit not in (None, "auto") or given.precisions:
        raise InputError(
            "--extend plays one stored candidate on until it has a verdict. Pass --baseline with the run "
            "that it was judged against, and leave out --precisions and any number for --limit."
        )
    candidate = load_with_config(given.extend)
    options = candidate.config.model_dump(exclude_defaults=True) | {"limit": "auto"}
    if "precisions" not in options:
        # An evaluation of --base-url needs no precision, and a sweep does.
        options["precisions"] = (f"{candidate.run.label}={options.pop('base_url', '')}",)
    if is_version(candidate.source):
        options["register"] = candidate.source.split("/")[1]
    return validated(Config, overlay(options, given.model_dump(exclude_unset=True)), "the options"), candidate


def copy_candidate(candidate: StoredBaseline, folder: Path) -> None:
    """Start the sweep's run of the candidate from its episodes. The stored run never changes."""
    if (folder / EPISODES_FILE).exists():
        if not extends(load_run(folder), candidate.run):
            raise InputError(f"{folder} holds another run than {candidate.source}. Choose another --output.")
        return
    prior = candidate.run.prior_attempts
    changes = {
        "role": Role.CANDIDATE,
        "sweep_candidates": max(candidate.run.sweep_candidates, prior.candidates),
        "extensions": max(candidate.manifest.extensions, prior.extensions),
    }
    with locked(folder):
        journal = Journal(folder)
        journal.write_manifest(candidate.manifest.model_copy(update=changes))
        write_config(folder / CONFIG_FILE, candidate.config)
        journal.write(candidate.run.episodes)
