"""What a version's evaluation added to every request, which its server must add too."""

from dataclasses import replace

from qagent_mlflow.envs.command.defaults import recorded_defaults
from qagent_mlflow.errors import InputError
from qagent_mlflow.gateway.prompting import Prompting
from qagent_mlflow.manifest import Manifest


def evaluated_prompting(manifest: Manifest, suite: str | None) -> Prompting:
    """`suite` chooses among suites that were evaluated with different repair prompts."""
    if suite and suite not in manifest.suites:
        raise InputError(
            f"The version was not evaluated on {suite}. Its suites are {', '.join(manifest.suites)}."
        )
    suites = [manifest.suites[suite]] if suite else list(manifest.suites.values())
    if len({played.repair_prompt for played in suites}) > 1:
        raise InputError(
            "The version's suites were evaluated with different repair prompts. Choose one with --suite, or "
            f"with `suite` in MLflow's model_config: {', '.join(manifest.suites)}."
        )
    repair_prompt = suites[0].repair_prompt
    # The team's own agent is the one that will be served, so its settings come before any other suite's.
    for played in suites:
        if played.kind == "command":
            return replace(recorded_defaults(played), repair_prompt=repair_prompt)
    max_tokens = max(played.budgets.max_tokens for played in suites)
    return Prompting(manifest.sampling.model_dump(), max_tokens, repair_prompt)
