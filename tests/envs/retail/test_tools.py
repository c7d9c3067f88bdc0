import json

import pytest

from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.retail.domain import RETAIL
from tests.envs.retail.playing import TASKS, changed, customer, first, writes

STEPS = {step.tool: (task, step) for task in TASKS for step in task.solution}
NAMES_A_ROW = ("_id", "_ids", "_number", "code", "full_name")


def refusal(task, *steps):
    """The channel of the last step, which must leave the database as it was."""
    world = World(RETAIL, task)
    assert not any(world.act(step).error for step in steps[:-1])
    before = json.dumps(world.state)
    error = world.act(steps[-1]).error
    assert json.dumps(world.state) == before
    return error


def test_every_tool_is_needed_by_some_task():
    assert set(STEPS) == {tool.__name__ for tool in RETAIL.tools}


def test_an_unknown_id_in_any_argument_is_entity_not_found():
    for task, step in STEPS.values():
        for name, value in step.arguments.items():
            finds = step.tool.startswith("find_")
            if finds or (name.endswith(NAMES_A_ROW) and name != "zip_code"):
                unknown = changed(step, **{name: [*value, "X-1"] if isinstance(value, list) else "X-1"})
                assert refusal(task, unknown) == "entity_not_found", unknown


def test_an_order_in_the_wrong_status_is_a_rule_violation():
    for task, step in STEPS.values():
        if step in writes(task) and "order_id" in step.arguments:
            task = task.model_copy(deep=True)
            task.state["orders"][step.arguments["order_id"]]["status"] = "cancelled"
            assert refusal(task, step) == "rule_violation", step


@pytest.mark.parametrize(
    "tool",
    """
    cancel_order add_item change_payment_method apply_coupon return_items exchange_item claim_warranty
    refund_price_drop report_lost_parcel
    """.split(),
)
def test_nothing_is_paid_or_sent_twice(tool):
    task, step = STEPS[tool]
    assert refusal(task, step, step) == "rule_violation"


def test_a_return_needs_each_item_once():
    task, step = STEPS["return_items"]
    assert refusal(task, changed(step, item_ids=[])) == "bad_arguments"
    assert refusal(task, changed(step, item_ids=step.arguments["item_ids"] * 2)) == "rule_violation"


@pytest.mark.parametrize("tool", ["change_item", "exchange_item"])
def test_an_item_changes_only_to_another_variant_of_its_product(tool):
    task, step = STEPS[tool]
    held = step.arguments["item_id"]
    families = [[variant["item_id"] for variant in it["variants"]] for it in task.state["products"].values()]
    strangers = [item_id for family in families if held not in family for item_id in family]
    assert {refusal(task, changed(step, new_item_id=new)) for new in [held, *strangers]} == {"rule_violation"}


def test_an_order_keeps_at_least_one_item():
    task, step = STEPS["remove_item"]
    lines = task.state["orders"][step.arguments["order_id"]]["items"]
    assert refusal(task, *(changed(step, item_id=line["item_id"]) for line in lines)) == "rule_violation"


def test_a_coupon_needs_its_minimum_and_a_price_refund_needs_a_drop():
    task = first("best_coupon")
    dearest = max(task.state["coupons"].values(), key=lambda coupon: coupon["minimum_total"])
    assert refusal(task, changed(task.solution[-1], code=dearest["code"])) == "rule_violation"
    task, claim = STEPS["claim_warranty"]
    assert refusal(task, Step(tool="refund_price_drop", arguments=claim.arguments)) == "rule_violation"


def test_an_email_belongs_to_one_account():
    task, step = STEPS["change_account_email"]
    other = next(row for row in task.state["customers"].values() if row != customer(task))
    assert refusal(task, changed(step, email=other["email"].upper())) == "rule_violation"


def test_a_gift_card_pays_only_what_it_covers_and_gets_it_back_on_cancelling():
    covered = set()
    for task in (task for task in TASKS if task.kind == "pay_by_gift_card"):
        card, order_id = customer(task)["payment_methods"][-1], task.solution[-1].arguments["order_id"]
        pay = changed(task.solution[-1], payment_method_id=card["payment_method_id"])
        covered.add(enough := card["balance"] >= task.state["orders"][order_id]["total"])
        if not enough:
            assert refusal(task, pay) == "rule_violation"
            continue
        world = World(RETAIL, task)
        assert json.loads(world.act(pay).result)["paid_with"]["balance"] < card["balance"]
        world.act(Step(tool="cancel_order", arguments={"order_id": order_id, "reason": "too_slow"}))
        assert world.state["customers"] == task.state["customers"]
    assert covered == {True, False}
