"""The command to run once a sweep or a search has found a candidate to ship."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.config.options import Config
from qagent_mlflow.report.release import Step


def step_to_ship(
    config: Config, folder: Path, versions: Mapping[str, str], baseline: str, chosen: str
) -> Step:
    """Return the gate that promotes the candidate if it is registered, and otherwise the gate for CI."""
    policy = ["--policy", str(config.policy)] if config.policy else []
    if chosen in versions:
        reference = versions.get(baseline) or config.baseline or str(folder / baseline)
        words = ["gate", reference, versions[chosen], *policy, "--promote", "champion"]
        return Step(f"make {chosen} the champion", shlex.join(["qagent", *words]))
    words = ["gate", str(folder / baseline), str(folder / chosen), *policy]
    return Step(f"gate {chosen} in CI", shlex.join(["qagent", *words]))
