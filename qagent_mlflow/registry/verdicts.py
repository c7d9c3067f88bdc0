"""Finds the latest verdict on a registered version."""

from qagent_mlflow.registry import tags
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import existing_run, parent_of


def latest_verdict(version: Version) -> str | None:
    """Return the gate's verdict, or that of the version's sweep if `qagent gate` has not judged it."""
    if verdict := version.tag(tags.VERDICT):
        return verdict
    # The run of a version from elsewhere may be of anything, such as its training.
    if not tags.served_by(version):
        return None
    run = existing_run(version.run_id)
    parent = parent_of(run) if run else None
    if not (run and parent):
        return None
    found: str | None = parent.data.tags.get(f"{tags.VERDICT}.{run.info.run_name}")
    return found
