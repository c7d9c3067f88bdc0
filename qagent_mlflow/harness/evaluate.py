"""Runs suites on a model of ours through lm-eval's evaluator, as the stock CLI does on its own models."""

import logging

from lm_eval.evaluator import evaluate

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.config.options import AgentOptions, ArmSettings
from qagent_mlflow.envs.catalog import find_suites
from qagent_mlflow.harness.adapter import QagentLM
from qagent_mlflow.harness.task import AgentTask


def run_suites(tested: ModelUnderTest, settings: ArmSettings, journal: Journal) -> None:
    """Play the settings' suites, and write their episodes to the journal."""
    # Its remarks are about flags and statistics that do not apply here.
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    options = settings.model_dump(include=set(AgentOptions.model_fields))
    tasks = {
        entry.name: AgentTask(
            {"task": entry.name, "suite": entry.target, "metadata": {"qagent": options}},
            settings.limit_for(entry.name),
        )
        for entry in find_suites(settings.tasks)
    }
    lm = QagentLM(tested, journal)
    evaluate(lm=lm, task_dict={"tasks": tasks}, bootstrap_iters=0, log_samples=False)
