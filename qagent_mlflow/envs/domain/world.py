"""A task's state, the two sides' tools on it, and its reward."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache

from qagent_mlflow.agent.protocols import Score, ToolResult
from qagent_mlflow.envs.domain.domain import Domain, State
from qagent_mlflow.envs.domain.task import DomainTask, Step
from qagent_mlflow.envs.state_difference import explain_failure, state_differences
from qagent_mlflow.envs.toolbox import Toolbox
from qagent_mlflow.envs.toolbox.crashes import ToolCrash
from qagent_mlflow.episode import ReferenceCall, ToolCall

_toolbox = cache(Toolbox)


class World:
    def __init__(self, domain: Domain, task: DomainTask) -> None:
        self.domain = domain
        self.task = task
        self.state: State = deepcopy(dict(domain.state if task.state is None else task.state))
        self.agent_tools, self.user_tools = toolboxes(domain)

    def act(self, step: Step) -> ToolResult:
        toolbox = self.user_tools if step.by == "user" else self.agent_tools
        return toolbox.call(self.state, step.tool, step.arguments)

    def reward(self, told: Iterable[str]) -> float:
        """Return 1 if the state has the reference solution's outcome and the user was told every fact."""
        return self.score(told).reward

    def score(self, told: Iterable[str], succeeded: Sequence[ToolCall] = ()) -> Score:
        """Return the reward, and the cause of a failure. `succeeded` has both sides' calls that worked."""
        said = _plain("\n".join(told))
        facts = ((fact,) if isinstance(fact, str) else fact for fact in self.task.must_tell)
        untold = [
            " or ".join(fact) for fact in facts if not any(_mentions(said, wording) for wording in fact)
        ]
        final, goal = self.domain.outcome(self.state), self._outcome_of(self.task.solution)
        if final == goal:
            return Score(float(not untold), failure=explain_failure([], untold))
        # A part of the solution can leave a value, such as a balance, that is neither the start nor the goal.
        made = [(call.name, call.arguments) for call in succeeded]
        right_steps = [step for step in self.task.solution if (step.tool, step.arguments) in made]
        harmless = [self._outcome_of(())]
        if right_steps:
            # A step can crash without the steps before it.
            with suppress(ToolCrash):
                harmless.append(self._outcome_of(right_steps))
        missed = [
            ReferenceCall(name=step.tool, arguments=step.arguments, by=step.by)
            for step in self.task.solution
            if step not in right_steps
        ]
        return Score(0, failure=explain_failure(state_differences(final, goal, harmless), untold, missed))

    def _outcome_of(self, steps: Iterable[Step]) -> object:
        world = World(self.domain, self.task)
        for step in steps:
            world.act(step)
        return self.domain.outcome(world.state)


def toolboxes(domain: Domain) -> tuple[Toolbox, Toolbox]:
    """Return the agent's toolbox and the user's."""
    limit = domain.tool_timeout
    return _toolbox(tuple(domain.tools), limit), _toolbox(tuple(domain.user_tools), limit)


def _plain(text: str) -> str:
    """Normalize text: drop case, emphasis, thousands separators and the trailing zeros of decimals."""
    text = unicodedata.normalize("NFC", text.casefold()).replace("\u2019", "'")
    text = re.sub(r"[*`]|(?<=\d),(?=\d{3})", "", text)
    text = re.sub(r"(?<![\d.])(\d+\.\d+)(?!\.?\d)", lambda number: number[1].rstrip("0").rstrip("."), text)
    return " ".join(text.split())


def _mentions(said: str, wording: str) -> bool:
    """Return whether the wording occurs as whole words, so that 15 is not found in 115 or in 15.5."""
    return bool(re.search(rf"(?<!\w)(?<!\d\.){re.escape(_plain(wording))}(?!\w|\.\d)", said))
