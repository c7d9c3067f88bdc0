"""One BFCL episode: the user's fixed turns, and the calls that the agent makes in each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.protocols import Environment, Reaction, Score, Task, ToolResult
from qagent_mlflow.envs.bfcl.channels import channel_of
from qagent_mlflow.envs.bfcl.data import read_tools
from qagent_mlflow.envs.bfcl.failure import explain_bfcl_failure
from qagent_mlflow.envs.worker.client import Worker
from qagent_mlflow.episode import Failure, Message, Termination

# One error message of BFCL's lists a set, whose order would otherwise differ from run to run.
WORKER = Worker("BFCL", "qagent_mlflow.envs.bfcl.worker", {"PYTHONHASHSEED": "0"})


class BfclEnvironment(Environment):
    def __init__(self, wheel: Path, task: Task) -> None:
        self._wheel = wheel
        self._task = task.content
        # The calls of each turn so far, with their results.
        self._turns: list[list[dict[str, Any]]] = [[]]
        classes = self._task["entry"]["involved_classes"]
        self._all_tools = {tool.name: tool for name in classes for tool in read_tools(wheel, name)}
        withheld = {name for names in self._task["withheld"].values() for name in names}
        self.tools = tuple(tool for name, tool in self._all_tools.items() if name not in withheld)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        earlier = [(made["name"], made["arguments"]) for turn in self._turns for made in turn if made["ran"]]
        answer = self._ask("call", earlier=earlier, call=(name, arguments))
        self._turns[-1].append({"name": name, "arguments": arguments, **answer})
        return ToolResult(answer["result"], channel_of(name, answer["result"]))

    async def respond(self, text: str) -> Reaction:
        turn, requests = len(self._turns), self._task["requests"]
        if turn == len(requests):
            return Reaction(ending=Termination.USER_STOP)
        self._turns.append([])
        if added := self._task["withheld"].get(str(turn)):
            self.tools += tuple(self._all_tools[name] for name in added if name in self._all_tools)
        request = requests[turn] or WORKER.ask_blocking("more_tools_message", wheel=str(self._wheel))
        return Reaction(Message(role="user", content=request))

    async def score(self, messages: Sequence[Message]) -> Score:
        rejected = self._ask("check", solution=self._task["solution"], turns=self._turns)
        # An episode that the checker accepts can still fail by how it ended.
        return Score(0, failure=explain_bfcl_failure(**rejected)) if rejected else Score(1, failure=Failure())

    def _ask(self, method: str, **arguments: Any) -> Any:
        """Block for the few milliseconds that an answer takes.

        An episode that awaited it would give its slot to a new one. Hundreds of long conversations would then
        be open at once, and push each other out of the server's prefix cache.
        """
        return WORKER.ask_blocking(method, wheel=str(self._wheel), entry=self._task["entry"], **arguments)
