"""qagent_ojbench_cpp and qagent_ojbench_python: OJBench's problems, or a team's own."""

import random
from functools import cached_property

from qagent_mlflow.agent.formats import worked_example
from qagent_mlflow.agent.protocols import Briefing, Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.coding import executor
from qagent_mlflow.envs.coding.environment import CodingEnvironment
from qagent_mlflow.envs.coding.suite import CodingSuite
from qagent_mlflow.envs.ojbench.data import load_problems, select_problems
from qagent_mlflow.envs.ojbench.entry import Entry, Language, none_usable, read_usable
from qagent_mlflow.judge.problem import Problem

_PUBLISHED_PROBLEMS = 232
_EXAMPLE_PROGRAMS = {
    "python": "a, b = map(int, input().split())\nprint(a + b)",
    "cpp": (
        "#include <iostream>\nint main() {\n    long long a, b;\n    std::cin >> a >> b;\n"
        '    std::cout << a + b << "\\n";\n}'
    ),
}


class OjbenchSuite(CodingSuite):
    language: Language
    prefers_pypy = True
    default_executor_calls = 5
    max_tokens = 4096

    def __init__(self, options: AgentOptions) -> None:
        super().__init__(options)
        self._data = options.data
        self._problems: dict[str, Problem] = {}
        self.skipped: dict[str, str] = {}
        self.briefing = self._briefing()

    @property
    def default_tasks(self) -> int:
        return len(self._entries)

    @property
    def available_tasks(self) -> int:
        return self.default_tasks

    def published_tasks(self, limit: int | None) -> int | None:
        """Return how many of the hub's problems would run, if that is known without its prompt file."""
        chosen = self.options
        if chosen.difficulty or chosen.source or chosen.ids or chosen.skip_ids:
            return None
        return min(limit or _PUBLISHED_PROBLEMS, _PUBLISHED_PROBLEMS)

    def tasks(self, seed: int, count: int) -> list[Task]:
        # Shuffled, because the data set is sorted by source and a limit should take a fair sample.
        waiting = random.Random(f"ojbench/{seed}").sample(self._entries, len(self._entries))
        # A sandbox or compiler that does not work fails here, and is not taken for a fault of each problem.
        self.describe()
        waiting = [entry for entry in waiting if entry.id not in self.skipped]
        tasks: list[Task] = []
        # A problem that cannot be judged gives its place to the next one, which is the same in every arm.
        while waiting and (lacking := count - len(tasks)):
            entries, waiting = waiting[:lacking], waiting[lacking:]
            loaded = load_problems(self._data, entries, self.skipped)
            ids = [entry.id for entry in entries if entry.id not in self.skipped]
            problems = read_usable(self._checked, dict(zip(ids, loaded, strict=True)), self.skipped)
            self._problems |= problems
            tasks += [_task(entry, problems[entry.id]) for entry in entries if entry.id in problems]
        if count and not tasks:
            raise none_usable(self.skipped)
        return tasks

    def _checked(self, problem: Problem) -> Problem:
        self.judge.check_problem(self.timed(problem))
        return problem

    def environment(self, task: Task) -> CodingEnvironment:
        return self.environment_for(self._problems[task.id])

    @cached_property
    def _entries(self) -> list[Entry]:
        chosen = self.options
        return select_problems(
            self._data,
            self.language,
            difficulty=chosen.difficulty,
            source=chosen.source,
            ids=chosen.ids,
            skip=chosen.skip_ids,
            skipped=self.skipped,
        )

    def _briefing(self) -> Briefing:
        if self.executor_calls == 0:
            # The prompt alone, as in OJBench's own protocol.
            return Briefing("", ())
        system = (
            f"You solve programming-contest problems in {executor.LANGUAGES[self.language]}. "
            f"{executor.instructions(self.language, self.executor_calls)} "
            "Your submission is final, and is judged on hidden tests."
        )
        program = _EXAMPLE_PROGRAMS[self.language]
        run = executor.NAME, {"code": program, "stdin": "2 3\n"}, "output: 5"
        example = worked_example(
            "Read two integers and print their sum.", [run], f"```{self.language}\n{program}\n```"
        )
        return Briefing(system, (executor.tool(self.language),), example)


class CppSuite(OjbenchSuite):
    language = "cpp"


class PythonSuite(OjbenchSuite):
    language = "python"


def _task(entry: Entry, problem: Problem) -> Task:
    labels = {"difficulty": entry.difficulty, "source": entry.source}
    return Task(
        entry.id, entry.prompt, {"problem": problem.fingerprint()}, {k: v for k, v in labels.items() if v}
    )
