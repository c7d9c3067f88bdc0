"""Names the runs of a sweep after their roles."""

from qagent_mlflow.role import Role

CONTROL_LABEL = "rerun"
_SUFFIXES = {Role.REPAIR_CONTROL: "+control", Role.REPAIR: "+repair"}
REPAIR_ROLES = tuple(_SUFFIXES)


def run_name(label: str, role: Role | None) -> str:
    """Return the name of a run's folder and MLflow run within its sweep, such as `gptq4+repair`."""
    return label + (_SUFFIXES.get(role, "") if role else "")
