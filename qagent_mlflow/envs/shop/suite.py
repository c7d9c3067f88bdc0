"""The shop as a suite: its briefing, and an environment scored on the final database."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any

from qagent_mlflow.agent.formats import worked_example
from qagent_mlflow.agent.protocols import Briefing, Environment, Score, Suite, Task, ToolResult
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.shop.tasks import generate
from qagent_mlflow.envs.shop.tools import TOOLBOX
from qagent_mlflow.envs.state_difference import explain_failure, state_differences
from qagent_mlflow.episode import Message, SuiteKind

_SYSTEM = (
    "You are a shop's support agent. Find the customer's order, then do what they ask with its order_id. "
    "Act without asking for confirmation, and finish by telling the customer what you did."
)


def _example(
    request: str, found: tuple[str, str, str], tool: str, status: str, **more: str
) -> tuple[Message, ...]:
    customer, item, order_id = found
    steps = [
        ("find_order", {"customer": customer, "item": item}, json.dumps({"order_id": order_id})),
        (tool, {"order_id": order_id, **more}, json.dumps({"status": status})),
    ]
    # Without "Done", SmolLM3-3B copies this sentence straight after the look-up, and never acts.
    return worked_example(request, steps, f"Done. Your {item} is {status}.")


# The smallest models copy a worked example and cannot work from a description, so each tool has one.
_EXAMPLES = (
    *_example(
        "I am Ken Moore. Please cancel my lamp.", ("Ken Moore", "lamp", "W318"), "cancel_order", "cancelled"
    ),
    *_example(
        "This is Eva Berg. Please redirect my chair to Oslo.",
        ("Eva Berg", "chair", "W752"),
        "redirect_order",
        "redirected",
        city="Oslo",
    ),
    *_example(
        "My kettle is broken and I want a refund. I am Tom Reed.",
        ("Tom Reed", "kettle", "W946"),
        "refund_order",
        "refunded",
    ),
)


class Shop(Environment):
    def __init__(self, task: Task) -> None:
        self._start = task.content["orders"]
        self._orders = deepcopy(self._start)
        self._goal = task.content["goal"]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        return TOOLBOX.call(self._orders, name, arguments)

    async def score(self, messages: Sequence[Message]) -> Score:
        differences = state_differences(self._orders, self._goal, [self._start])
        return Score(float(not differences), failure=explain_failure(differences))


class ShopSuite(Suite):
    kind: SuiteKind = "tools"
    briefing = Briefing(_SYSTEM, TOOLBOX.tools, _EXAMPLES)
    default_tasks = 48
    max_turns = 14
    max_tokens = 256

    def __init__(self, options: AgentOptions | None = None) -> None:
        """Ignore the options, since none of them changes the shop."""

    def tasks(self, seed: int, count: int) -> list[Task]:
        return list(islice(generate(seed), count))

    def environment(self, task: Task) -> Shop:
        return Shop(task)
