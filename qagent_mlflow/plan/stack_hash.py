"""The hash by which a stored run is known to be of an arm's stack, without starting its engine."""

from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.io.hashing import content_hash


def stack_hash(arm: Arm) -> str:
    """Hash what only a started engine could put into a manifest. It reads the weights behind their path."""
    defining = ArmSettings.stack_options()
    stack = [arm.precision.definition, arm.backend.name, arm.baseline_dtype, arm.settings.identity(defining)]
    return content_hash([*stack, arm.backend.weights_identity(arm)])
