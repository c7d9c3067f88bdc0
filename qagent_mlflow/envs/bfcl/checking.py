"""Scores an episode with BFCL's own checker.

The checker runs calls through a function that uses `eval` and keeps its objects in globals. That one function
is replaced.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker as checker

from qagent_mlflow.envs.bfcl.python_calls import Call, parse_call
from qagent_mlflow.envs.bfcl.simulation import Simulation, as_json

_AGENT = "agent"


def check(
    entry: Mapping[str, Any], solution: Sequence[Sequence[str]], turns: Sequence[Sequence[Mapping[str, Any]]]
) -> dict[str, Any] | None:
    """Return None for a solved task, and otherwise the arguments of `explain_bfcl_failure`.

    `turns` has the agent's calls in each turn that it reached, with their results.
    """
    agent, reference = Simulation(entry), Simulation(entry)
    # The reference's states in the last turn that was checked.
    on_the_way: list[dict[str, Any]] = []

    def execute(func_call_list: Sequence[Any], model_name: str, **_: object) -> tuple[list[str], object]:
        if model_name == _AGENT:
            for call in func_call_list:
                if call["ran"]:
                    agent.replay(Call(call["name"], call["arguments"]))
            return [call["result"] for call in func_call_list], agent.objects
        results = []
        on_the_way.clear()
        for text in func_call_list:
            on_the_way.append(reference.state())
            results.append(reference.run(parse_call(text)))
        return results, reference.objects

    checker.execute_multi_turn_func_call = execute
    steps = [[calls] if calls else [] for calls in turns] + [[]] * (len(solution) - len(turns))
    verdict = checker.multi_turn_checker(steps, solution, entry, "", _AGENT)
    if verdict["valid"]:
        return None
    return {
        "error": as_json(verdict),
        "final": agent.state(),
        "goal": reference.state(),
        "harmless": on_the_way,
    }
