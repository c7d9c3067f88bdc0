"""Generates the shop's tasks. Each has a database of its own, and a request that changes one order."""

import random
from collections.abc import Iterator
from copy import deepcopy
from itertools import count

from qagent_mlflow.agent.protocols import Task
from qagent_mlflow.envs.shop.tools import Order, Orders
from qagent_mlflow.episode import TASK_KIND

# No name, item or city of the worked examples is here, so copying an example never solves a task.
_FIRST_NAMES = """
    Alice Bruno Chen Diana Elias Farah Grace Hugo Irene Jonas Kofi Laura Marco Nadia Omar Priya Rosa
    Simon Tara Victor
""".split()
_LAST_NAMES = """
    Adams Baker Costa Dubois Evans Fischer Garcia Hansen Ito Jones Khan Lopez Meyer Novak Okafor
    Patel Rossi Silva Turner Wong
""".split()
_ITEMS = """
    backpack blender camera desk guitar helmet jacket keyboard mirror monitor pillow printer scooter
    sofa speaker tent toaster umbrella wallet watch
""".split()
_CITIES = """
    Athens Berlin Boston Cairo Denver Dublin Lagos Lisbon London Madrid Nairobi Osaka Prague Seoul
    Sydney Toronto
""".split()

_REQUESTS = {
    "cancel": (
        "I am {customer}. Please cancel my {item}.",
        "This is {customer}. Cancel the {item} I ordered.",
        "My name is {customer} and I want to cancel my {item}.",
        "I ordered the {item} by mistake, so please cancel it. I am {customer}.",
        "{customer} here. I no longer need the {item}. Can you cancel it?",
    ),
    "refund": (
        "I am {customer}. Please refund my {item}.",
        "This is {customer}. The {item} arrived broken and I want a refund.",
        "My name is {customer} and I would like a refund for my {item}.",
        "The {item} you delivered is faulty, so please refund it. I am {customer}.",
        "{customer} here. My {item} came damaged. Can I have my money back?",
    ),
    "redirect": (
        "I am {customer}. Please redirect my {item} to {city}.",
        "This is {customer}. Send my {item} to {city} instead.",
        "My name is {customer} and I want my {item} redirected to {city}.",
        "I have moved to {city}, so please redirect my {item}. I am {customer}.",
        "{customer} here. Can you deliver the {item} to {city} instead?",
    ),
}
_CUSTOMERS = 3
_ORDERS_EACH = 2


def generate(seed: int) -> Iterator[Task]:
    """Yield tasks without end. The kinds of request take turns, so any first few are balanced."""
    intents = list(_REQUESTS)
    for number in count():
        yield _task(random.Random(f"shop/{seed}/{number}"), number, intents[number % len(intents)])


def _task(rng: random.Random, number: int, intent: str) -> Task:
    orders = _orders(rng)
    order_id = rng.choice(list(orders))
    order = orders[order_id]
    order["status"] = "delivered" if intent == "refund" else "pending"
    city = rng.choice([city for city in _CITIES if city != order["city"]])

    goal = deepcopy(orders)
    if intent == "redirect":
        goal[order_id]["city"] = city
    else:
        goal[order_id]["status"] = "cancelled" if intent == "cancel" else "refunded"
    prompt = rng.choice(_REQUESTS[intent]).format(customer=order["customer"], item=order["item"], city=city)
    return Task(f"{intent}-{number}", prompt, {"orders": orders, "goal": goal}, {TASK_KIND: intent})


def _orders(rng: random.Random) -> Orders:
    ids = iter(rng.sample(range(1000, 10000), _CUSTOMERS * _ORDERS_EACH))
    return {
        f"W{next(ids)}": Order(
            customer=name,
            item=item,
            status=rng.choice(("pending", "delivered")),
            city=rng.choice(_CITIES),
        )
        for name in [f"{first} {rng.choice(_LAST_NAMES)}" for first in rng.sample(_FIRST_NAMES, _CUSTOMERS)]
        for item in rng.sample(_ITEMS, _ORDERS_EACH)
    }
