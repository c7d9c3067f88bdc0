"""Turns a run's options into the sampling settings that every request carries."""

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.manifest import Sampling

SAMPLED_TEMPERATURE = 0.7


def sampling_of(options: AgentOptions) -> Sampling:
    temperature = options.temperature
    if temperature is None:
        temperature = 0 if options.trials == 1 else SAMPLED_TEMPERATURE
    return Sampling(
        temperature=temperature, top_p=options.top_p, top_k=options.top_k, thinking=options.thinking
    )
