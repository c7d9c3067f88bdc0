"""The code that calls tau2. Only the worker process imports it, and its inputs and outputs are JSON."""

import uuid
from collections.abc import Iterator
from importlib import import_module
from random import Random
from typing import Any

from tau2.data_model.message import AssistantMessage, ToolCall, ToolMessage, UserMessage
from tau2.data_model.tasks import Task
from tau2.evaluator.evaluator_action import ActionEvaluator
from tau2.evaluator.evaluator_communicate import CommunicateEvaluator
from tau2.evaluator.evaluator_env import EnvironmentEvaluator

Json = dict[str, Any]


class Bench:
    def __init__(self) -> None:
        self._episodes: dict[int, tuple[Any, Random]] = {}

    def load(self, domain: str, solo: bool) -> Json:
        environment = _build(domain, solo)
        user_tools = environment.get_user_tools() if environment.user_tools else []
        return {
            "policy": environment.get_policy(),
            "tools": [tool.openai_schema["function"] for tool in environment.get_tools()],
            "user_tools": [tool.openai_schema["function"] for tool in user_tools],
            "databases": [environment.get_db_hash(), environment.get_user_db_hash()],
            "tasks": [
                {"task": task.model_dump(mode="json"), "scenario": str(task.user_scenario)}
                for task in _module(domain).get_tasks("base")
            ],
        }

    def open(self, episode: int, domain: str, solo: bool, task: Json, ended: list[int]) -> None:
        for each in ended:
            self._episodes.pop(each, None)
        ids = _draw_ids_from(Random(0))
        environment = _build(domain, solo)
        if state := Task.model_validate(task).initial_state:
            environment.set_state(state.initialization_data, state.initialization_actions, [])
        self._episodes[episode] = environment, ids

    def call(self, episode: int, call: Json) -> Json:
        environment, ids = self._episodes[episode]
        _draw_ids_from(ids)
        response = environment.get_response(ToolCall(id="call", **call))
        return {"content": response.content, "error": response.error}

    def score(self, domain: str, solo: bool, task: Json, steps: list[Json], said: list[str]) -> Json:
        """Return the product of every check in the task's reward basis but the judge's, and what failed."""

        def build(solo_mode: bool = False) -> Any:
            _draw_ids_from(Random(0))
            return _build(domain, solo_mode)

        parsed = Task.model_validate(task)
        basis = set(task["evaluation_criteria"]["reward_basis"])
        trajectory = [*_messages(steps), *(AssistantMessage(role="assistant", content=text) for text in said)]
        reward, untold, state_is_right = 1.0, [], None
        if "ACTION" in basis:
            reward *= ActionEvaluator.calculate_reward(parsed, trajectory).reward
        if "COMMUNICATE" in basis:
            told = CommunicateEvaluator.calculate_reward(parsed, trajectory)
            reward *= told.reward
            untold = [check.info for check in told.communicate_checks or () if not check.met]
        if basis & {"DB", "ENV_ASSERTION"}:
            state = EnvironmentEvaluator.calculate_reward(build, parsed, trajectory, solo_mode=solo).reward
            reward, state_is_right = reward * state, state == 1
        return {"reward": reward, "state_is_right": state_is_right, "untold": untold}


def _module(domain: str) -> Any:
    # Not through tau2's registry, which takes seconds to import litellm.
    return import_module(f"tau2.domains.{domain}.environment")


def _build(domain: str, solo: bool) -> Any:
    return _module(domain).get_environment(solo_mode=solo)


def _draw_ids_from(source: Random) -> Random:
    """Seed the ids of telecom's new bills. The evaluator raises an error if its replay draws other ids."""
    uuid.uuid4 = lambda: uuid.UUID(int=source.getrandbits(128), version=4)
    return source


def _messages(steps: list[Json]) -> Iterator[Any]:
    for number, step in enumerate(steps):
        call = ToolCall(id=str(number), **step["call"])
        kind = UserMessage if call.requestor == "user" else AssistantMessage
        yield kind(role=call.requestor, tool_calls=[call])
        yield ToolMessage(id=call.id, role="tool", requestor=call.requestor, **step["response"])
