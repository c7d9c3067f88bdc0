"""qagent_code_starter as a suite."""

from itertools import islice

from qagent_mlflow.agent.formats import worked_example
from qagent_mlflow.agent.protocols import Briefing, Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.coding import executor
from qagent_mlflow.envs.coding.environment import CodingEnvironment
from qagent_mlflow.envs.coding.problems import (
    FAMILIES,
    NUMBER,
    NUMBERS,
    PAIR,
    WORD,
    InputShape,
    generate,
    statement,
)
from qagent_mlflow.envs.coding.suite import CodingSuite
from qagent_mlflow.episode import Message
from qagent_mlflow.judge.problem import Case, Problem
from qagent_mlflow.judge.sandbox import Limits

_SYSTEM = "You write Python programs that read standard input and print only the answer."
# (input, goal, program, its output on the sample). None solves a problem of the suite. Tiny models copy
# the last ones most, and in this order they take both solve paths.
_EXAMPLES = (
    (PAIR, "a minus b", "a, b = map(int, input().split())\nprint(a - b)", "4"),
    (WORD, "its last letter", "word = input()\nprint(word[-1])", ""),
    (NUMBER, "minus n", "n = int(input())\nprint(-n)", ""),
    (NUMBERS, "their sum", "numbers = list(map(int, input().split()))\nprint(sum(numbers))", "8"),
)


class CodeStarterSuite(CodingSuite):
    language = "python"
    limits = Limits(cpu_seconds=2, wall_seconds=10, memory_bytes=256 << 20, output_bytes=1 << 20)
    default_tasks = 24
    max_tokens = 512

    def __init__(self, options: AgentOptions) -> None:
        super().__init__(options)
        self._can_run = self.executor_calls != 0
        examples = tuple(message for example in _EXAMPLES for message in self._example(*example))
        if self._can_run:
            system = f"{_SYSTEM} {executor.instructions(self.language, self.executor_calls)}"
            self.briefing = Briefing(system, (executor.tool(self.language),), examples)
        else:
            self.briefing = Briefing(f"{_SYSTEM} Reply with a ```python code block.", (), examples)

    @property
    def available_tasks(self) -> int:
        return sum(len(family.constants) if "{k}" in family.goal else 1 for family in FAMILIES)

    def tasks(self, seed: int, count: int) -> list[Task]:
        return list(islice(generate(seed, can_run=self._can_run), count))

    def environment(self, task: Task) -> CodingEnvironment:
        cases = (Case.from_text(str(number), *case) for number, case in enumerate(task.content["cases"], 1))
        return self.environment_for(Problem(task.id, task.prompt, tuple(cases)))

    def _example(self, shape: InputShape, goal: str, program: str, output: str) -> tuple[Message, ...]:
        run = executor.NAME, {"code": program, "stdin": shape.sample}, f"output: {output}"
        steps = [run] if shape.sample and self._can_run else []
        return worked_example(
            statement(shape, goal, can_run=self._can_run), steps, f"```python\n{program}\n```"
        )
