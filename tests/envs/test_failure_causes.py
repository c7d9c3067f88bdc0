"""Why a tool episode failed, from its final state."""

from itertools import islice

import pytest

from qagent_mlflow import Domain, DomainTask
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.retail.domain import RETAIL
from qagent_mlflow.envs.state_difference import explain_failure, state_differences
from qagent_mlflow.envs.telecom.suite import TELECOM
from qagent_mlflow.episode import ToolCall
from tests.support.episodes import jobs, play
from tests.support.server import in_turn, reference_calls, says


@pytest.mark.parametrize(
    ("start", "goal", "final", "cause"),
    [
        ({"a": 0, "b": 0}, {"a": 1, "b": 0}, {"a": 0, "b": 0}, "missing_write"),
        ({"a": 0, "b": 0}, {"a": 1, "b": 0}, {"a": 0, "b": 1}, "wrong_write"),
        ({"a": 0}, {"a": 1}, {"a": 2}, "wrong_write"),
        ({"a": 0}, {"a": 0}, {}, "wrong_write"),
        ({"a": 0}, {}, {"a": 0}, "missing_write"),
        ({}, {"new": {"x": 1, "y": 2}}, {"new": {"x": 1}}, "missing_write"),
        ({}, {"new": {"x": 1}}, {"new": {"x": 3}}, "wrong_write"),
        ([], [1, 2], [2], "missing_write"),
        ([], [1, 2], [3], "wrong_write"),
        ([], [1, 2], [1, 1], "wrong_write"),
        ([], [1, 2], [2, 1], "wrong_write"),
        ([{"x": 0}, {"x": 0}], [{"x": 1}, {"x": 1}], [{"x": 1}, {"x": 0}], "missing_write"),
        (set(), {"a", "b"}, {"a"}, "missing_write"),
        ({"a": 0}, {"a": 1}, {"a": 1}, None),
    ],
)
def test_the_cause_follows_from_the_start_and_the_goal(start, goal, final, cause):
    failure = explain_failure(state_differences(final, goal, [start]))
    assert failure.cause == cause
    assert failure.model_validate_json(failure.model_dump_json()) == failure


def test_the_second_of_two_payments_alone_is_a_missing_write_and_silence_is_not_told():
    def pay(state, amount: int):
        """Pay a part of the debt."""
        state["debt"] -= amount
        return "Paid."

    steps = [{"tool": "pay", "arguments": {"amount": amount}} for amount in (10, 20)]
    task = DomainTask(id="a", request="Pay.", solution=steps, must_tell=["70"])
    domain = Domain(name="bank", policy="", tools=[pay], state={"debt": 100}, tasks=lambda seed: [task])

    def failure(*amounts):
        world = World(domain, task)
        for amount in amounts:
            pay(world.state, amount)
        calls = [ToolCall(raw="", name="pay", arguments={"amount": amount}) for amount in amounts]
        return world.score([], calls).failure

    assert [failure(*each).cause for each in ([20], [25], [10, 20])] == [
        "missing_write",
        "wrong_write",
        "not_told",
    ]
    assert failure(10, 20).untold == ("70",)
    assert [(each.name, each.arguments) for each in failure(20).missed_calls] == [("pay", {"amount": 10})]


@pytest.mark.parametrize("domain", [RETAIL, TELECOM], ids=lambda domain: domain.name)
def test_stopping_partway_through_a_solution_is_never_a_wrong_write(domain):
    causes = set()
    for task in islice(domain.tasks(0), 60):
        for length in range(len(task.solution)):
            world, done = World(domain, task), task.solution[:length]
            for step in done:
                world.act(step)
            calls = [ToolCall(raw="", name=step.tool, arguments=step.arguments) for step in done]
            causes.add(world.score([], calls).failure.cause)
    assert "missing_write" in causes
    assert "wrong_write" not in causes


def test_an_episode_stores_the_wrong_record_and_the_one_that_was_missed(server):
    task = jobs()[0].task
    right = reference_calls(task)[1][1]["order_id"]
    wrong = next(
        key for key, order in task.content["orders"].items() if order["status"] == "pending" and key != right
    )
    server.script = in_turn(says(None, ("cancel_order", {"order_id": wrong})), says("Done."))
    found = play(server)
    assert (found.failure.cause, found.labels) == ("wrong_write", {"kind": "cancel"})
    assert [(each.path, each.expected, each.actual) for each in found.failure.differences] == [
        (f"{wrong}/status", "pending", "cancelled"),
        (f"{right}/status", "cancelled", "pending"),
    ]
