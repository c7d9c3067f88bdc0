"""Tools on an order that was shipped or delivered."""

from typing import Annotated

from pydantic import Field

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.retail.policy import RETURN_FEE
from qagent_mlflow.envs.retail.records import (
    Line,
    Order,
    Remedy,
    ReturnReason,
    customer_of,
    line_of,
    method_of,
    order_of,
    variant_of,
)
from qagent_mlflow.envs.retail.tools.money import charge, charge_order
from qagent_mlflow.envs.toolbox import NotAllowed


def return_items(
    state: State,
    order_id: str,
    item_ids: Annotated[list[str], Field(min_length=1)],
    reason: ReturnReason,
    payment_method_id: str,
) -> dict[str, object]:
    """Return items of a delivered order, and refund them less any fee. Make one call for each reason."""
    order = order_of(state, order_id, "delivered")
    lines = [_unserviced(order, item_id) for item_id in item_ids]
    method = method_of(state, order, payment_method_id)
    if len({line["item_id"] for line in lines}) < len(lines):
        raise NotAllowed("an item can be returned only once.")
    if method["payment_method_id"] != order["payment_method_id"] and "balance" not in method:
        raise NotAllowed("a refund goes to the order's own payment method or to a gift card.")
    pays = reason == "changed_mind" and customer_of(state, order["customer_id"])["tier"] == "basic"
    fee = RETURN_FEE if pays else 0
    refund = round(sum(line["price"] - fee for line in lines), 2)
    charge(method, -refund)
    for line in lines:
        line["service"] = {"kind": "return", "reason": reason, "refund_to": method["payment_method_id"]}
    return {"order_id": order["order_id"], "refunded": refund, "refund_to": method}


def exchange_item(
    state: State, order_id: str, item_id: str, new_item_id: str, payment_method_id: str
) -> dict[str, object]:
    """Exchange a delivered item for another variant. The payment method settles the price difference."""
    order = order_of(state, order_id, "delivered")
    line, method = _unserviced(order, item_id), method_of(state, order, payment_method_id)
    product, variant = variant_of(state, new_item_id)
    if product["product_id"] != line["product_id"] or variant["item_id"] == line["item_id"]:
        raise NotAllowed("an exchange is for another variant of the same product.")
    if not variant["in_stock"]:
        raise NotAllowed(f"item {variant['item_id']} is out of stock.")
    difference = round(variant["price"] - line["price"], 2)
    charge(method, difference)
    line["service"] = {
        "kind": "exchange",
        "new_item_id": variant["item_id"],
        "settled_with": method["payment_method_id"],
    }
    return {"charged" if difference > 0 else "refunded": abs(difference), "settled_with": method}


def claim_warranty(state: State, order_id: str, item_id: str) -> str:
    """Replace a faulty item of a delivered order with the same item, at no charge."""
    line = _unserviced(order_of(state, order_id, "delivered"), item_id)
    line["service"] = {"kind": "warranty_replacement"}
    return f"A replacement {line['name']} will be sent."


def refund_price_drop(state: State, order_id: str, item_id: str) -> dict[str, object]:
    """Refund the difference between what a delivered item cost and its lower price today."""
    order = order_of(state, order_id, "delivered")
    line = _unserviced(order, item_id)
    drop = round(line["price"] - variant_of(state, item_id)[1]["price"], 2)
    if drop <= 0:
        raise NotAllowed(f"the price of item {line['item_id']} has not dropped.")
    charge_order(state, order, -drop)
    line["service"] = {"kind": "price_refund", "refunded": drop}
    return {"order_id": order["order_id"], "refunded": drop}


def report_lost_parcel(state: State, order_id: str, remedy: Remedy) -> dict[str, object]:
    """Declare a shipped order lost, and either refund it or ship it again."""
    order = order_of(state, order_id, "shipped")
    refund = order["total"] if remedy == "refund" else 0.0
    charge_order(state, order, -refund)
    order["status"], order["remedy"] = "lost", remedy
    return {"order_id": order["order_id"], "remedy": remedy, "refunded": refund}


def _unserviced(order: Order, item_id: str) -> Line:
    line = line_of(order, item_id)
    if "service" in line:
        raise NotAllowed(f"item {line['item_id']} already had a return, exchange, claim or price refund.")
    return line


TOOLS = (return_items, exchange_item, claim_warranty, refund_price_drop, report_lost_parcel)
