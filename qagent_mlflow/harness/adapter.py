"""Teaches every lm-eval model to answer a request for a whole episode.

lm-eval has no agent loop, and builds the model before it loads tasks. It does call
`getattr(lm, request_type)(requests)`, so importing this module adds that one method to its base class.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from qagent_mlflow.agent.journal import Journal, open_journal
from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.runner import record_jobs, run_jobs
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.harness.lm_eval_models import model_under_test

REQUEST_TYPE = "qagent_episodes"
IN_JOURNAL = "in the journal"


@dataclass(kw_only=True)
class EpisodeRequest(Instance):  # type: ignore[misc]
    job: EpisodeJob
    options: AgentOptions
    output: Path | None


class QagentLM(LM):  # type: ignore[misc]
    """A model that qagent set up itself, with the journal that it has already locked."""

    def __init__(self, tested: ModelUnderTest, journal: Journal) -> None:
        super().__init__()
        self.tested = tested
        self.journal = journal

    def generate_until(self, requests: Any) -> NoReturn:
        raise InputError("This model runs qagent's tasks only. Run other tasks with lm_eval.")

    loglikelihood = loglikelihood_rolling = generate_until


def _episodes(lm: Any, requests: Sequence[EpisodeRequest]) -> list[str]:
    """Play the requested episodes and return them as JSON text, since lm-eval saves results through str()."""
    options, output = requests[0].options, requests[0].output
    if any(request.options != options for request in requests):
        raise InputError(
            "The qagent tasks of one lm-eval run must have the same options. Run them in separate commands."
        )
    jobs = [request.job for request in requests]
    if isinstance(lm, QagentLM):
        record_jobs(lm.tested, jobs, options, lm.journal)
        # lm-eval would hold every episode in memory, for a table that qagent's own commands do not show.
        return [IN_JOURNAL] * len(jobs)
    with open_journal(output) if output else nullcontext() as journal:
        episodes = run_jobs(model_under_test(lm), jobs, options, journal)
    return [episode.to_json() for episode in episodes]


setattr(LM, REQUEST_TYPE, _episodes)
