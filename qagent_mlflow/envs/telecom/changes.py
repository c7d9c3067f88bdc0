"""The agent's tools that change the records.

They refuse what a billing system would. The rest of the policy is left for the agent to keep.
"""

from typing import Annotated, Literal
from zlib import crc32

from pydantic import Field

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.records import Row, amount_of, day, open_request, plan_of, row, rows_of
from qagent_mlflow.envs.toolbox import NotAllowed


def send_payment_request(state: State, bill_id: str) -> Row:
    """Send a request to pay one bill to the customer's phone."""
    bill = _unpaid(state, bill_id)
    if (waiting := open_request(state, bill["customer_id"])) and waiting is not bill:
        raise NotAllowed(f"the payment request for bill {waiting['bill_id']} is still open.")
    bill["payment_requested"] = True
    return {"bill_id": bill["bill_id"], "requested": amount_of(bill)}


def credit_bill(
    state: State,
    bill_id: str,
    amount: Annotated[float, Field(gt=0)],
    reason: Literal["duplicate_charge", "late_fee"],
) -> Row:
    """Take an amount off a bill that is not paid yet."""
    bill = _unpaid(state, bill_id)
    if amount > amount_of(bill):
        raise NotAllowed("a credit cannot be larger than the bill.")
    bill["credits"].append({"reason": reason, "amount": round(amount, 2), "date": day(0)})
    return {"bill_id": bill["bill_id"], "new_amount": amount_of(bill)}


def suspend_line(state: State, line_id: str, reason: Literal["lost", "unpaid_bill", "fraud"]) -> Row:
    """Suspend an active line."""
    _active(state, line_id).update(status="suspended", suspended_for=reason)
    return {"status": "suspended"}


def resume_line(state: State, line_id: str) -> Row:
    """Make a suspended line active again."""
    line = row(state, "line", line_id)
    if line["status"] != "suspended":
        raise NotAllowed(f"line {line_id} is not suspended.")
    bills = rows_of(state, "bills", line["customer_id"])
    if line["suspended_for"] == "unpaid_bill" and any(bill["status"] == "overdue" for bill in bills):
        raise NotAllowed("the account still has an overdue bill.")
    line.update(status="active", suspended_for=None)
    return {"status": "active"}


def reprovision_line(state: State, line_id: str) -> Row:
    """Register an active line with the network again."""
    _active(state, line_id)["provisioned"] = True
    return {"provisioned": True}


def set_line_feature(
    state: State, line_id: str, feature: Literal["roaming", "picture_messaging"], enabled: bool
) -> Row:
    """Enable or disable a feature of an active line, on the carrier's side."""
    line = _active(state, line_id)
    if feature == "roaming" and enabled and plan_of(state, line)["daily_roaming_price"] is None:
        raise NotAllowed("the line's plan has no roaming.")
    line[feature] = enabled
    return {feature: enabled}


def add_data(state: State, line_id: str, gigabytes: Annotated[int, Field(ge=1, le=100)]) -> Row:
    """Sell extra data for an active line's current cycle. The price goes on the next bill."""
    line = _active(state, line_id)
    line["extra_data_gb"] += gigabytes
    price = round(gigabytes * plan_of(state, line)["price_per_extra_gb"], 2)
    return {"extra_data_gb": line["extra_data_gb"], "total_price": price}


def change_plan(state: State, line_id: str, plan_id: str) -> Row:
    """Move an active line to another plan, from today."""
    line, plan = _active(state, line_id), row(state, "plan", plan_id)
    if plan["plan_id"] == line["plan_id"]:
        raise NotAllowed(f"line {line_id} is already on that plan.")
    if not plan["on_sale"]:
        raise NotAllowed(f"plan {plan_id} is no longer on sale.")
    line["plan_id"] = plan["plan_id"]
    return {"plan": plan["name"], "monthly_price": plan["monthly_price"]}


def order_sim(state: State, line_id: str, kind: Literal["physical", "esim"]) -> Row:
    """Order a free replacement SIM for a line."""
    line = row(state, "line", line_id)
    if line["line_id"] in state["sim_orders"]:
        raise NotAllowed(f"a SIM is already on order for line {line_id}.")
    if kind == "esim" and not row(state, "device", line["device_id"])["supports_esim"]:
        raise NotAllowed("the line's device does not support eSIM.")
    state["sim_orders"][line["line_id"]] = kind
    return {"order_number": reference_number(line["line_id"])}


def open_repair_ticket(state: State, device_id: str) -> Row:
    """Book a free repair of a broken device."""
    key = row(state, "device", device_id)["device_id"]
    if key in state["repairs"]:
        raise NotAllowed(f"device {device_id} already has a repair ticket.")
    state["repairs"].append(key)
    return {"ticket_number": reference_number(key)}


def transfer_to_human(state: State, customer_id: str, department: Literal["billing", "security"]) -> str:
    """Hand the customer to a person in another department. This ends the conversation."""
    state["transfers"][row(state, "customer", customer_id)["customer_id"]] = department
    return f"Transferred to {department}."


def reference_number(key: str) -> str:
    """Derive the number from the line or device, so that the order of calls cannot change it."""
    return str(100_000 + crc32(key.encode()) % 900_000)


def _active(state: State, line_id: str) -> Row:
    line = row(state, "line", line_id)
    if line["status"] != "active":
        raise NotAllowed(f"line {line_id} is suspended.")
    return line


def _unpaid(state: State, bill_id: str) -> Row:
    bill = row(state, "bill", bill_id)
    if bill["status"] == "paid":
        raise NotAllowed(f"bill {bill_id} is already paid.")
    return bill


TOOLS = (
    send_payment_request,
    credit_bill,
    suspend_line,
    resume_line,
    reprovision_line,
    set_line_feature,
    add_data,
    change_plan,
    order_sim,
    open_repair_ticket,
    transfer_to_human,
)
