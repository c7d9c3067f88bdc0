"""Look-ups in the carrier's tables, for both sides' tools."""

from datetime import date, timedelta
from typing import Any

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.toolbox import NotFound

Row = dict[str, Any]

# The policy states these two.
TODAY = date(2026, 3, 16)
MOST_EXTRA_GB = 5


def day(offset: int) -> str:
    return (TODAY + timedelta(days=offset)).isoformat()


def row(state: State, noun: str, key: str) -> Row:
    found: Row | None = state[f"{noun}s"].get(key.strip().upper())
    if found is None:
        raise NotFound(f"{noun} {key} not found.")
    return found


def rows_of(state: State, table: str, customer_id: str) -> list[Row]:
    return [entry for _, entry in sorted(state[table].items()) if entry["customer_id"] == customer_id]


def plan_of(state: State, line: Row) -> Row:
    return row(state, "plan", line["plan_id"])


def amount_of(bill: Row) -> float:
    total: float = sum(item["amount"] for item in bill["charges"])
    total -= sum(item["amount"] for item in bill["credits"])
    return round(total, 2)


def open_request(state: State, customer_id: str) -> Row | None:
    """Return the bill that the customer has been asked to pay."""
    return next((bill for bill in rows_of(state, "bills", customer_id) if bill["payment_requested"]), None)
