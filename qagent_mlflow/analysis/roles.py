"""Names the runs of a sweep after their roles."""

from qagent_mlflow.manifest import Manifest
from qagent_mlflow.role import Role

CONTROL_LABEL = "rerun"
_SUFFIXES = {Role.REPAIR_CONTROL: "+control", Role.REPAIR: "+repair"}
REPAIR_ROLES = tuple(_SUFFIXES)


def run_name(label: str, role: Role | None) -> str:
    """Return the name of a run's folder and MLflow run within its sweep, such as `gptq4+repair`."""
    return label + (_SUFFIXES.get(role, "") if role else "")


def stored_role(manifest: Manifest, stored_name: str) -> Role | None:
    """Return a stored run's role. The first release recorded it only in the name of the folder or run."""
    if not manifest.is_from_first_release:
        return manifest.role
    label = manifest.weights.precision or ""
    return next((role for role in REPAIR_ROLES if stored_name == run_name(label, role)), None)
