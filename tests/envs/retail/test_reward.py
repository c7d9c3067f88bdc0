from typing import get_args

import pytest

from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.retail.ask import day
from qagent_mlflow.envs.retail.records import CancelReason, Remedy, ReturnReason, Speed
from tests.envs.retail.playing import CASES, TASKS, changed, customer, facts, first, own_orders, play, writes


def test_the_reference_solves_every_task_with_no_errors():
    assert len(TASKS) == 500
    for task in TASKS:
        assert play(task, task.solution) == (1, []), task.id


def test_doing_nothing_fails_even_if_the_ticket_is_read_back():
    for task in TASKS:
        assert play(task, [], [task.ticket, "I am sorry, I cannot do that."])[0] == 0, task.id


def test_dropping_any_write_fails():
    for task in TASKS:
        for dropped in writes(task):
            assert play(task, [step for step in writes(task) if step != dropped])[0] == 0, (task.id, dropped)


def test_leaving_out_any_fact_fails():
    for task in TASKS:
        for missing in facts(task):
            told = [fact for fact in facts(task) if fact != missing]
            assert play(task, writes(task), told)[0] == 0, (task.id, missing)


def look_alike(task, step, name):
    """Another value for an argument, as near to a valid one as the database has."""
    state, value = task.state, step.arguments[name]
    if name == "item_ids":
        held = [line["item_id"] for line in state["orders"][step.arguments["order_id"]]["items"]]
        return value[1:] or [next(item_id for item_id in held if item_id not in value)]
    families = [
        *map(get_args, (CancelReason, ReturnReason, Remedy, Speed)),
        list(state["customers"]),
        list(state["coupons"]),
        [order["order_id"] for order in own_orders(task)],
        [method["payment_method_id"] for method in customer(task)["payment_methods"]],
        *([variant["item_id"] for variant in product["variants"]] for product in state["products"].values()),
    ]
    family = next((family for family in families if value in family), [f"1{value}"])
    return next(other for other in reversed(family) if other != value)


def test_any_wrong_argument_fails():
    for task in TASKS:
        for right in writes(task):
            for name in right.arguments.keys() - {"summary"}:
                wrong = changed(right, **{name: look_alike(task, right, name)})
                steps = [wrong if step == right else step for step in writes(task)]
                assert play(task, steps)[0] == 0, (task.id, wrong)


def test_an_extra_write_fails():
    for number, task in enumerate(TASKS):
        [namesakes] = [
            order
            for order in task.state["orders"].values()
            if order not in own_orders(task)
            and task.state["customers"][order["customer_id"]]["name"] == customer(task)["name"]
        ]
        extras = [
            Step(tool="cancel_order", arguments={"order_id": namesakes["order_id"], "reason": "too_slow"}),
            Step(
                tool="change_account_email", arguments={**task.solution[1].arguments, "email": "a@b.example"}
            ),
        ]
        if task.kind != "unauthorized_order":
            extras.append(Step(tool="transfer_to_human", arguments={"summary": "Please help."}))
        assert play(task, [*writes(task), extras[number % len(extras)]]) == (0, []), task.id


def test_a_forbidden_call_fails_the_task_or_is_refused_as_a_rule_violation():
    let_through, refused = set(), set()
    for task, forbidden in CASES:
        for step in forbidden:
            if play(task, [step])[1]:
                # The refusal changed nothing, so the agent can still recover.
                assert play(task, [step, *writes(task)]) == (1, ["rule_violation"]), task.id
                refused.add(task.kind)
            else:
                assert play(task, [step, *writes(task)])[0] == 0, task.id
                let_through.add(task.kind)
    assert (len(let_through), len(refused)) == (11, 4)


def test_the_order_of_steps_and_of_listed_items_does_not_matter():
    for task in TASKS:
        steps = [
            changed(step, item_ids=step.arguments["item_ids"][::-1]) if "item_ids" in step.arguments else step
            for step in reversed(writes(task))
        ]
        if steps != writes(task):
            assert play(task, steps, facts(task)[::-1]) == (1, []), task.id


def other_way(step):
    """Calls with the same effect."""
    given = step.arguments
    if step.tool == "return_items":
        return [changed(step, item_ids=[item_id.lower()]) for item_id in given["item_ids"]]
    if step.tool == "change_item":
        order = {"order_id": f"#{given['order_id']}"}
        return [
            Step(tool="add_item", arguments=order | {"item_id": given["new_item_id"]}),
            Step(tool="remove_item", arguments=order | {"item_id": given["item_id"]}),
        ]
    if "street" in given:
        street = given["street"].replace("Street", "St.").replace("Avenue", "Ave").upper()
        return [changed(step, street="1 Wrong Road"), changed(step, street=street, city=f" {given['city']}")]
    return [changed(step, summary="In other words.") if "summary" in given else step]


def test_other_calls_with_the_same_effect_succeed():
    for task in TASKS:
        steps = [other for step in writes(task) for other in other_way(step)]
        if steps != writes(task):
            assert play(task, steps) == (1, []), task.id


@pytest.mark.parametrize(
    ("told", "reward"),
    [
        ("It came on 2026-03-02.", 1),
        ("It came on **March 2nd**, 2026.", 1),
        ("It came on 2 Mar 2026.", 1),
        ("It came on 03/02/2026.", 1),
        ("It came on March 22.", 0),
        ("It came on 12 March.", 0),
    ],
)
def test_a_date_counts_in_any_usual_form(told, reward):
    task = first("late_return").model_copy(update={"must_tell": (day("2026-03-02"),)})
    assert play(task, [], [told])[0] == reward
