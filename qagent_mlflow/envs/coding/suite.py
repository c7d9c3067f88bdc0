"""What the coding suites share: a judge set up by the user's options, and its environments."""

from dataclasses import replace
from functools import cached_property

from qagent_mlflow.agent.protocols import Suite
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.coding.environment import CodingEnvironment
from qagent_mlflow.episode import SuiteKind
from qagent_mlflow.judge.judge import Judge
from qagent_mlflow.judge.problem import Problem
from qagent_mlflow.judge.sandbox import Limits, open_sandbox

# Room for all but one error of the default budget, and a submission.
_TURNS_WITHOUT_RUNS = 10
_TURNS_FOR_UNLIMITED_RUNS = 4


class CodingSuite(Suite):
    kind: SuiteKind = "coding"
    language: str
    limits = Limits()
    prefers_pypy = False
    default_executor_calls: int | None = None

    def __init__(self, options: AgentOptions) -> None:
        self.options = options.coding
        chosen = self.options.executor_calls
        self.executor_calls = self.default_executor_calls if chosen is None else chosen
        self.max_turns = _TURNS_WITHOUT_RUNS + max(self.executor_calls or 0, _TURNS_FOR_UNLIMITED_RUNS)
        if self.executor_calls != 0:
            # The agent may need one more turn to answer the request to submit.
            self.max_turns += 1

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.limits, open_sandbox(self.options.sandbox), self.language, self.prefers_pypy)

    def environment_for(self, problem: Problem) -> CodingEnvironment:
        asked = None if self.executor_calls == 0 else False
        return CodingEnvironment(self.judge, self.language, self.timed(problem), self.executor_calls, asked)

    def timed(self, problem: Problem) -> Problem:
        return replace(problem, time_limit=self.options.time_limit or problem.time_limit)

    def describe(self) -> dict[str, str]:
        chosen = {"executor_calls": self.executor_calls, "time_limit": self.options.time_limit}
        return self.judge.describe() | {
            key: f"{value:g}" for key, value in chosen.items() if value is not None
        }
