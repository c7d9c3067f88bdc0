"""The agent's tools that only read."""

import re
from datetime import date

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.records import Row, amount_of, plan_of, row, rows_of
from qagent_mlflow.envs.toolbox import NotFound

_NOT_IN_A_LINE = ("unlock_code", "data_used_gb", "extra_data_gb", "cycle_renews")


def find_customer_by_phone(state: State, phone_number: str) -> Row:
    """Find the account that a phone number belongs to."""
    for line in state["lines"].values():
        if _digits(line["phone_number"]) == _digits(phone_number):
            return get_customer(state, line["customer_id"])
    raise NotFound(f"no customer has the phone number {phone_number}.")


def find_customer_by_name(state: State, full_name: str, date_of_birth: date) -> Row:
    """Find an account by its holder's full name and date of birth (YYYY-MM-DD)."""
    wanted = (full_name.casefold().split(), date_of_birth.isoformat())
    for customer in state["customers"].values():
        if (customer["holder"].casefold().split(), customer["date_of_birth"]) == wanted:
            return get_customer(state, customer["customer_id"])
    raise NotFound(f"no customer is named {full_name} and born on {date_of_birth}.")


def get_customer(state: State, customer_id: str) -> Row:
    """Get an account's holder and the list of its lines."""
    customer = row(state, "customer", customer_id)
    lines = rows_of(state, "lines", customer["customer_id"])
    return customer | {
        "lines": [{key: line[key] for key in ("line_id", "phone_number", "used_by")} for line in lines]
    }


def get_line(state: State, line_id: str) -> Row:
    """Get a line's status, plan, features, contract and device."""
    return {key: value for key, value in row(state, "line", line_id).items() if key not in _NOT_IN_A_LINE}


def get_usage(state: State, line_id: str) -> Row:
    """Get a line's data use in this cycle, and the date on which the cycle renews."""
    line = row(state, "line", line_id)
    usage = {key: line[key] for key in ("data_used_gb", "extra_data_gb", "cycle_renews")}
    return {"plan_data_gb": plan_of(state, line)["data_gb"]} | usage


def list_plans(state: State) -> list[Row]:
    """List every plan with its prices. A plan whose daily roaming price is null has no roaming."""
    return [plan for _, plan in sorted(state["plans"].items())]


def list_bills(state: State, customer_id: str) -> list[Row]:
    """List a customer's bills, oldest first, without their charges and credits."""
    bills = rows_of(state, "bills", row(state, "customer", customer_id)["customer_id"])
    return [
        {key: bill[key] for key in ("bill_id", "due", "status")} | {"amount": amount_of(bill)}
        for bill in sorted(bills, key=lambda bill: bill["due"])
    ]


def get_bill(state: State, bill_id: str) -> Row:
    """Get a bill with its charges and credits."""
    bill = row(state, "bill", bill_id)
    return bill | {"amount": amount_of(bill)}


def get_device(state: State, device_id: str) -> Row:
    """Get a device's model, eSIM support and warranty."""
    return row(state, "device", device_id)


def check_outage(state: State, city: str) -> list[Row] | str:
    """List the recent network outages in a city."""
    outages = [outage for outage in state["outages"] if outage["city"].casefold() in city.casefold()]
    return outages or f"No outage is known in {city}."


def get_sim_unlock_code(state: State, line_id: str) -> Row:
    """Get the code (PUK) that the customer enters to unlock a line's SIM."""
    return {"unlock_code": row(state, "line", line_id)["unlock_code"]}


def _digits(number: str) -> str:
    """Return a phone number's digits without the country code."""
    return re.sub(r"\D", "", number)[-10:]


TOOLS = (
    find_customer_by_phone,
    find_customer_by_name,
    get_customer,
    get_line,
    get_usage,
    list_plans,
    list_bills,
    get_bill,
    get_device,
    check_outage,
    get_sim_unlock_code,
)
