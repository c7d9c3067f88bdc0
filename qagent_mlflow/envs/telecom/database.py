"""A small database in which everything works. A task then breaks some of it."""

from collections.abc import Iterator
from datetime import date
from random import Random

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.records import Row, day

_FIRST_NAMES = """Amara Bruno Celia Dmitri Esther Farid Greta Hiro Imani Jonas Keiko Luis Mirela Nikhil Odette
Pavel Rosa Samir Tessa Umar Vera Wendell Ximena Yusuf Zofia""".split()
_LAST_NAMES = """Abara Bergstrom Castellano Dunmore Eze Fontaine Galloway Haddad Iwata Jankowski Kaplan
Lindqvist Moreau Nakamura Okafor Petrov Quintero Rahman Sandoval Thackeray""".split()
_CITIES = "Akron Boise Denver Fresno Madison Omaha Raleigh Reno Spokane Tampa Tucson Tulsa".split()
_MODELS = ("Corvid 8", "Corvid 11 Pro", "Halcyon S", "Nimbus Mini", "Nimbus 4", "Tern One")
_PLAN_NAMES = "Alder Birch Cedar Hawthorn Juniper Linden Maple Rowan Spruce Willow".split()
# Gigabytes, base price, roaming, on sale. The one that is off sale is a bargain, to tempt the agent.
_PLANS = (
    (4, 18, False, True),
    (10, 27, False, True),
    (12, 36, True, True),
    (25, 45, False, True),
    (30, 54, True, True),
    (60, 72, True, True),
    (40, 22, True, False),
)


def price(rng: Random, low: int, high: int) -> float:
    """Draw a price. It is never a whole number, so a list's numbering cannot be mistaken for it."""
    return round(rng.randint(low, high) + rng.choice((0.15, 0.35, 0.45, 0.65, 0.85, 0.95)), 2)


def healthy_state(rng: Random) -> State:
    """Build a working state.

    The caller has the first account and its first line. A namesake has the second.
    """
    numbers = iter(rng.sample(range(10_000, 100_000), 40))
    city, elsewhere = rng.sample(_CITIES, 2)
    state: State = {
        "customers": {},
        "lines": {},
        "devices": {},
        "bills": {},
        "plans": _plans(rng, numbers),
        "outages": [
            {"city": elsewhere, "status": "in_progress", "repair_date": day(rng.randint(1, 9))},
            {"city": city, "status": "repaired", "repair_date": day(-rng.randint(2, 20))},
        ],
        "sim_orders": {},
        "repairs": [],
        "transfers": {},
    }
    family = rng.choice(_LAST_NAMES)
    holder, *others = (f"{first} {family}" for first in rng.sample(_FIRST_NAMES, 4))
    phone_numbers = (f"{rng.randint(201, 989)}-555-01{end:02}" for end in rng.sample(range(100), 4))
    for users, year in zip(([holder, *others[:2]], [holder]), rng.sample(range(1950, 2003), 2), strict=True):
        key = f"C{next(numbers)}"
        born = date(year, rng.randint(1, 12), rng.randint(1, 28)).isoformat()
        state["customers"][key] = {"customer_id": key, "holder": holder, "date_of_birth": born}
        lines = [_add_line(state, rng, numbers, key, user, next(phone_numbers)) for user in users]
        _add_bills(state, rng, numbers, lines)
    state["phone"] = {
        "line_id": next(iter(state["lines"])),
        "city": city,
        "abroad": False,
        "radio_works": True,
        "registered": True,
        "sim": "ready",
        "airplane_mode": False,
        "mobile_data": True,
        "data_roaming": False,
        "data_saver": False,
        "wifi_calling": False,
        "vpn": False,
        "network_mode": "automatic",
        "apn": "default",
        "apn_reset_pending": False,
        "permissions": ["contacts", "sms", "storage"],
    }
    return state


def _plans(rng: Random, numbers: Iterator[int]) -> dict[str, Row]:
    plans = [
        {
            "plan_id": f"P{next(numbers)}",
            "name": name,
            "data_gb": gigabytes,
            "monthly_price": price(rng, base, base + 6),
            "price_per_extra_gb": price(rng, 2, 7),
            "daily_roaming_price": price(rng, 4, 11) if roams else None,
            "on_sale": on_sale,
        }
        for name, (gigabytes, base, roams, on_sale) in zip(
            rng.sample(_PLAN_NAMES, len(_PLANS)), _PLANS, strict=True
        )
    ]
    return {str(plan["plan_id"]): plan for plan in plans}


def _add_line(
    state: State, rng: Random, numbers: Iterator[int], customer_id: str, user: str, phone_number: str
) -> Row:
    line_id, device_id = f"L{next(numbers)}", f"D{next(numbers)}"
    state["devices"][device_id] = {
        "device_id": device_id,
        "model": rng.choice(_MODELS),
        "supports_esim": rng.random() < 0.5,
        "warranty_ends": day(rng.randint(20, 300)),
    }
    line: Row = {
        "line_id": line_id,
        "customer_id": customer_id,
        "phone_number": phone_number,
        "used_by": user,
        "plan_id": rng.choice(list(state["plans"])),
        "device_id": device_id,
        "status": "active",
        "suspended_for": None,
        "provisioned": True,
        "roaming": False,
        "picture_messaging": True,
        "contract_ends": day(rng.randint(30, 600)),
        "unlock_code": str(rng.randrange(10**7, 10**8)),
        "data_used_gb": rng.randint(3, 35) / 10,
        "extra_data_gb": 0,
        "cycle_renews": day(rng.randint(3, 27)),
    }
    state["lines"][line_id] = line
    return line


def _add_bills(state: State, rng: Random, numbers: Iterator[int], lines: list[Row]) -> None:
    due = rng.randint(4, 20)
    for months_ago in (3, 2, 1, 0):
        key = f"B{next(numbers)}"
        charges = [
            {"for": f"Service on {line['phone_number']}", "amount": price(rng, 18, 70)} for line in lines
        ]
        state["bills"][key] = {
            "bill_id": key,
            "customer_id": lines[0]["customer_id"],
            "due": day(due - 30 * months_ago),
            "status": "paid" if months_ago else "issued",
            "payment_requested": False,
            "charges": charges,
            "credits": [],
        }
