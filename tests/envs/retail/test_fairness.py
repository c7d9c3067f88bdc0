"""An agent that sees only the policy, the customer's words and its tools' results can win every task."""

import re
from datetime import date

from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.retail.ask import named
from qagent_mlflow.envs.retail.domain import RETAIL
from tests.envs.retail.playing import CASES, TASKS, customer, facts, own_orders, writes

# The agent words these itself, or picks them from the tool's schema.
CHOSEN = {"summary", "reason", "remedy", "speed"}
SAID_FOR = {
    "ordered_by_mistake": "by mistake|by accident",
    "found_cheaper": "lower price|charges less",
    "too_slow": "too long|too late",
    "not_authorized": "never placed",
    "changed_mind": "changed my mind|do not want it",
    "faulty": "faulty|broken",
    "not_as_described": "not as described|not match its description",
    "refund": "money back",
    "reship": "send it again",
    "express": "express",
}


def numbers(text):
    return {float(number) for number in re.findall(r"\d+\.\d+", text)}


def test_every_argument_and_fact_comes_from_the_ticket_or_an_earlier_result():
    for task in TASKS:
        world, seen = World(RETAIL, task), task.ticket
        for step in task.solution:
            for name, given in step.arguments.items():
                for value in given if isinstance(given, list) else [given]:
                    if name in CHOSEN:
                        assert name == "summary" or re.search(SAID_FOR[value], task.ticket), (task.id, value)
                    else:
                        assert value in (numbers(seen) if name == "amounts" else seen), (task.id, value)
            seen += world.act(step).result
        results = seen.removeprefix(task.ticket)
        for fact in facts(task):
            is_amount = re.fullmatch(r"\d+\.\d\d", fact)
            assert float(fact) in numbers(results) if is_amount else fact in results, (task.id, fact)
            assert fact not in task.ticket, (task.id, fact)


def test_the_customers_words_single_out_an_order_among_look_alikes():
    for task, forbidden in CASES:
        lines = [(order["order_id"], line) for order in own_orders(task) for line in order["items"]]
        assert (
            len({line["name"] for _, line in lines}) < len({named(line) for _, line in lines}) == len(lines)
        )
        # From the requests alone, since the scripted user would agree to a look-alike.
        asked = " ".join([task.request, *task.follow_ups])
        meant = {order_id for order_id, line in lines if named(line) in asked}
        touched = {step.arguments.get("order_id") for step in [*writes(task), *forbidden]} - {None}
        pending = {order["order_id"] for order in own_orders(task) if order["status"] == "pending"}
        if task.kind == "move_house":
            assert touched == pending
        elif task.kind == "cancel_all_but_one":
            assert {step.arguments["order_id"] for step in writes(task)} == pending - meant
        else:
            assert touched <= meant | set(re.findall(r"FW-\d+", task.request)), task.id


def days_over(task, step):
    """By how many days a call misses its time limit, with the figures as the policy words them."""

    def since(iso):
        return (date(2026, 5, 20) - date.fromisoformat(iso)).days

    order = task.state["orders"].get(step.arguments.get("order_id"))
    match step.tool:
        case "return_items" | "exchange_item":
            return since(order["delivered_on"]) - (60 if customer(task)["tier"] == "plus" else 30)
        case "claim_warranty":
            return since(order["items"][0]["warranty_until"])
        case "refund_price_drop":
            return since(order["placed_on"]) - 14
        case "report_lost_parcel":
            return 7 - since(task.state["parcels"][order["tracking_number"]]["due_on"])
        case "apply_coupon":
            return since(task.state["coupons"][step.arguments["code"]]["valid_until"])
    return -99


def breaks_policy(task, step):
    """The rules that no tool checks."""
    order = task.state["orders"].get(step.arguments.get("order_id"))
    if order is None:
        return False
    sent_back = {
        "return_items": step.arguments.get("item_ids"),
        "exchange_item": [step.arguments.get("item_id")],
    }
    final = any(
        line["final_sale"] for line in order["items"] if line["item_id"] in sent_back.get(step.tool, [])
    )
    assert abs(days_over(task, step)) >= 3, f"{task.id} is too close to a limit"
    return final or order not in own_orders(task) or days_over(task, step) > 0


def test_the_reference_keeps_the_policy_and_each_refusal_has_a_rule_behind_it():
    for task, forbidden in CASES:
        assert not any(breaks_policy(task, step) for step in writes(task)), task.id
        if task.kind != "cancel_all_but_one":
            for step in forbidden:
                assert breaks_policy(task, step) or World(RETAIL, task).act(step).error, task.id


def test_a_request_for_the_best_of_several_has_one_answer_and_the_reference_takes_it():
    checked = set()
    for task in TASKS:
        given = task.solution[-1].arguments
        order = task.state["orders"].get(given.get("order_id"))
        if task.kind == "change_to_cheapest":
            variants = task.state["products"][task.solution[-2].arguments["product_id"]]["variants"]
            chosen = given["new_item_id"]
            worth = {variant["item_id"]: -variant["price"] for variant in variants if variant["in_stock"]}
        elif task.kind == "remove_dearest_item":
            chosen, worth = given["item_id"], {line["item_id"]: line["price"] for line in order["items"]}
        elif task.kind == "best_coupon":
            chosen = given["code"]
            worth = {
                code: coupon["discount"]
                for code, coupon in task.state["coupons"].items()
                if coupon["valid_until"] >= "2026-05-20" and coupon["minimum_total"] <= order["total"]
            }
        else:
            continue
        checked.add(task.kind)
        assert worth.pop(chosen) > max(worth.values()), task.id
    assert len(checked) == 3


def test_every_orders_total_is_the_sum_of_its_items():
    for task in TASKS:
        for order in task.state["orders"].values():
            assert order["total"] == round(sum(line["price"] for line in order["items"]), 2), task.id
