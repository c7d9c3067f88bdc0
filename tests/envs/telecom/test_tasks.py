from collections import Counter
from itertools import islice

import pytest

from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.telecom import changes, lookups
from qagent_mlflow.envs.telecom.service import own_line, symptom
from qagent_mlflow.envs.telecom.suite import TELECOM, complaint
from qagent_mlflow.envs.telecom.tasks import KINDS, generate
from tests.support.episodes import suite

TASKS = list(islice(generate(1234), TELECOM.default_tasks))
ONE_OF_EACH = {task.kind: task for task in TASKS[: len(KINDS)]}
READS = {tool.__name__ for tool in lookups.TOOLS} | {"run_speed_test", "send_test_picture"}
# Arguments whose values the schemas list.
ENUMERATED = {"feature", "enabled", "reason", "kind", "department", "on", "mode", "permission"}


def is_change(step):
    return step.tool not in READS and not step.tool.startswith("check_")


def facts(task):
    return [wordings[0] for wordings in task.must_tell]


def after(task, steps):
    world = World(TELECOM, task)
    for step in steps:
        world.act(step)
    return world


def user(tool, **arguments):
    return Step(tool=tool, arguments=arguments, by="user")


def test_the_reference_solves_every_task_without_an_error_and_leaves_no_complaint():
    for task in TASKS:
        world = World(TELECOM, task)
        assert [step.tool for step in task.solution if world.act(step).error] == [], task.id
        assert world.reward(facts(task)) == 1, task.id
        assert complaint(task, world.state) is None, task.id


def test_doing_nothing_scores_nothing_even_when_the_ticket_and_the_policy_are_read_back():
    for task in TASKS:
        assert World(TELECOM, task).reward([task.ticket, TELECOM.policy]) == 0, task.id


def test_leaving_out_any_change_or_any_fact_scores_nothing():
    for task in TASKS:
        for missing in filter(is_change, task.solution):
            rest = [step for step in task.solution if step is not missing]
            assert after(task, rest).reward(facts(task)) == 0, (task.id, missing.tool)
        world = after(task, task.solution)
        for missing in facts(task):
            assert world.reward(fact for fact in facts(task) if fact != missing) == 0, task.id


def test_a_change_that_nobody_asked_for_scores_nothing():
    for task in TASKS:
        stray = Step(tool="add_data", arguments={"line_id": list(task.state["lines"])[-1], "gigabytes": 1})
        assert after(task, [*task.solution, stray]).reward(facts(task)) == 0, task.id


def test_harmless_extras_and_another_order_still_score():
    extras = [user("restart_phone"), user("reseat_sim"), user("reset_apn"), user("set_vpn", on=False)]
    for task in TASKS:
        # Each payment has to follow its request.
        early = [step for step in task.solution if step.by == "user" and "payment" not in step.tool]
        late = [step for step in task.solution if step not in early]
        steps = [*reversed(early), *late, *extras, user("set_data_roaming", on=True), user("restart_phone")]
        assert after(task, steps).reward(facts(task)) == 1, task.id


def test_every_argument_of_the_reference_comes_from_the_ticket_or_an_earlier_result():
    for task in TASKS:
        world, known = World(TELECOM, task), task.ticket
        for step in task.solution:
            for name, value in step.arguments.items():
                shown = f"{value} GB" if name == "gigabytes" else str(value)
                assert name in ENUMERATED or shown in known, (task.id, step.tool, name)
            known += world.act(step).result
        # The balance is a sum, which no tool gives.
        if task.kind != "balance":
            assert world.reward([known]) == 1, task.id


def test_a_phone_that_can_be_mended_draws_a_complaint_until_it_works():
    mendable = [task for task in TASKS if task.solution[-1].by == "user" or task.kind == "repair_then_plan"]
    assert len(mendable) > len(TASKS) / 3
    for task in mendable:
        assert complaint(task, task.state), task.id
        assert symptom(after(task, task.solution).state) is None, task.id


def test_tasks_are_distinct_take_turns_and_are_fixed_by_the_seed_whatever_their_number():
    def hashes(seed, count):
        return [task.hash for task in suite("qagent_telecom").tasks(seed, count)]

    assert len({repr(task.state) for task in TASKS}) == len({task.id for task in TASKS}) == 500
    counts = Counter(task.kind for task in TASKS)
    assert len(ONE_OF_EACH) == len(counts) == 30
    assert max(counts.values()) - min(counts.values()) == 1
    assert hashes(1, 40)[:10] == hashes(1, 10)
    assert set(hashes(1, 10)).isdisjoint(hashes(2, 10))


@pytest.mark.parametrize("kind", ["extra_data_limit", "plan_too_small", "not_the_holder", "warranty_ended"])
def test_the_tools_allow_what_only_the_policy_forbids_and_it_scores_nothing(kind):
    task = ONE_OF_EACH[kind]
    line = own_line(task.state)
    plan = next(key for key in task.state["plans"] if key != line["plan_id"])
    tool, arguments = {
        "extra_data_limit": ("add_data", {"line_id": line["line_id"], "gigabytes": 3}),
        "warranty_ended": ("open_repair_ticket", {"device_id": line["device_id"]}),
    }.get(kind, ("change_plan", {"line_id": line["line_id"], "plan_id": plan}))
    world = World(TELECOM, task)
    assert world.act(Step(tool=tool, arguments=arguments)).error is None
    assert world.reward(facts(task)) == 0


@pytest.mark.parametrize(
    ("tool", "arguments", "channel"),
    [
        ("get_line", {"line_id": "L1"}, "entity_not_found"),
        ("find_customer_by_phone", {"phone_number": "unknown"}, "entity_not_found"),
        ("find_customer_by_name", {"full_name": "No One", "date_of_birth": "1990-01-01"}, "entity_not_found"),
        ("find_customer_by_name", {"full_name": "No One", "date_of_birth": "May"}, "bad_arguments"),
        ("add_data", {"gigabytes": 0}, "bad_arguments"),
        ("add_data", {"gigabytes": 1}, "rule_violation"),
        ("resume_line", {}, "rule_violation"),
    ],
)
def test_an_error_has_its_channel_and_changes_nothing(tool, arguments, channel):
    task = ONE_OF_EACH["unpaid_bill"]
    if tool in {change.__name__ for change in changes.TOOLS}:
        arguments = arguments | {"line_id": task.state["phone"]["line_id"]}
    world = World(TELECOM, task)
    assert world.act(Step(tool=tool, arguments=arguments)).error == channel
    assert world.state == task.state


def test_the_agents_tools_leave_the_phone_alone_and_the_policy_names_none_of_the_customers():
    for task in ONE_OF_EACH.values():
        steps = [step for step in task.solution if step.by == "agent"]
        assert after(task, steps).state["phone"] == task.state["phone"], task.id
    assert [tool.__name__ for tool in TELECOM.user_tools if tool.__name__ in TELECOM.policy] == []


def test_a_date_may_be_told_in_words():
    task = ONE_OF_EACH["outage"]
    number = int(facts(task)[0][-2:])
    world = World(TELECOM, task)
    assert world.reward([f"It should be repaired on **March {number}, 2026**."]) == 1
    assert world.reward([f"It should be repaired on March {number + 1}, 2026."]) == 0
