"""One thing that a customer asks for, and the words and steps that kinds of request share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from qagent_mlflow.envs.domain.dates import month_name, ordinal_day
from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.retail.records import Address, Line, Order, PaymentMethod, Variant
from qagent_mlflow.envs.retail.scene import Scene
from qagent_mlflow.envs.retail.vocabulary import GOODS

Fact = str | tuple[str, ...]

# The scripted user agrees to what an agent proposes, so a request that may be refused rules the rest out.
OR_NOTHING = "If that cannot be done, leave it as it is."


@dataclass(frozen=True)
class Ask:
    # Every wish that an agent would not think of asking about belongs here, and not among the details.
    says: str
    # The order that it is about, if there is just one. The first of its items is the one that is named.
    order: Order | None
    steps: Sequence[Step] = ()
    facts: Sequence[Fact] = ()
    # Sentences by topic. Each names its item, since a ticket runs them all together.
    details: Mapping[str, str] = field(default_factory=dict)
    # What an agent would do if it overlooked the rule that the request turns on.
    forbidden: Sequence[Step] = ()


Asker = Callable[[Scene], Ask]


def call(tool: Callable[..., object], **arguments: Any) -> Step:
    return Step(tool=tool.__name__, arguments=arguments)


def on(order: Order, tool: Callable[..., object], **arguments: Any) -> Step:
    return call(tool, order_id=order["order_id"], **arguments)


def label(name: str, variant: Line | Variant) -> str:
    return GOODS[name].label.format_map(variant["options"])


def named(line: Line) -> str:
    return label(line["name"], line)


def the_order(order: Order) -> str:
    return f"the order with the {named(order['items'][0])}"


def spoken(method: PaymentMethod) -> str:
    return f"my {method['kind']} ending in {method['last_four']}"


def written(address: Address) -> str:
    return f"{address['street']}, {address['city']}, {address['zip_code']}"


def variant_wish(scene: Scene, line: Line, new: Variant) -> str:
    """Word a wish for another variant.

    It names only the options that change, so the rest must be looked up.
    """
    changes = [
        f"{value} as its {key}" for key, value in new["options"].items() if value != line["options"][key]
    ]
    if len(changes) > 1 or scene.rng.random() < 0.3:
        return f"The new {line['name']} should be the {label(line['name'], new)}."
    return f"The new {line['name']} should have {changes[0]}, and otherwise be the same."


def money(amount: float) -> str:
    return f"{abs(amount):.2f}"


def day(iso: str) -> Fact:
    """Return the accepted wordings of a date. The policy asks for the first, but any right date counts."""
    when = date.fromisoformat(iso)
    month, number, ordinal = month_name(when), when.day, ordinal_day(when)
    wordings = [iso, iso.replace("-", "\u2011"), f"{when:%m/%d/%Y}", f"{when.month}/{number}/{when.year}"]
    for name in (month, month[:3]):
        wordings += [f"{name} {number}", f"{name} {number:02}", f"{name} {ordinal}"]
        wordings += [f"{number} {name}", f"{ordinal} {name}", f"{ordinal} of {name}"]
    return tuple(dict.fromkeys(wordings))
