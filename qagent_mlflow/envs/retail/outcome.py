"""Selects the part of a final database that is scored."""

import re

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.retail.records import Address

_IN_FULL = {"st": "street", "rd": "road", "ave": "avenue", "ln": "lane", "dr": "drive"}


def outcome(state: State) -> object:
    """Return all that a tool can change, ignoring how items are sorted and how an address is spelled."""
    customers = {key: row | {"address": _words(row["address"])} for key, row in state["customers"].items()}
    orders = {
        key: row | {"address": _words(row["address"]), "items": {it["item_id"]: it for it in row["items"]}}
        for key, row in state["orders"].items()
    }
    return {"customers": customers, "orders": orders, "transferred": state["transferred"]}


def _words(address: Address) -> list[str]:
    text = f"{address['street']} {address['city']} {address['zip_code']}".casefold()
    return [_IN_FULL.get(word, word) for word in re.findall(r"\w+", text)]
