"""tau2 in processes of its own.

Threads would not do: building and scoring hold the interpreter for up to a second. And importing tau2
loads any .env file that it finds into the process, where a key could then reach the wrong server.
"""

from qagent_mlflow.envs.worker.client import Worker


def tau2_worker() -> Worker:
    # Otherwise importing litellm downloads a price list, and tau2 may look for a Redis cache.
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LLM_CACHE_ENABLED": "false"}
    return Worker("tau2", "qagent_mlflow.envs.tau2.worker", offline)


# Apart, so that no tool call waits behind another episode's scoring.
PLAYER = tau2_worker()
SCORER = tau2_worker()
