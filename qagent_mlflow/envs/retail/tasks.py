"""Generates the tasks. Each has a database of its own, and a customer with one to three requests."""

from collections.abc import Iterator
from itertools import count, cycle
from random import Random
from typing import NamedTuple

from qagent_mlflow.envs.domain.task import Detail, DomainTask, Step
from qagent_mlflow.envs.retail.ask import Ask, Asker, call, named, on, the_order
from qagent_mlflow.envs.retail.kinds import cancelling, delivery, editing, exchanging, paying, returning
from qagent_mlflow.envs.retail.scene import Scene
from qagent_mlflow.envs.retail.tools import lookups

# The requests of one kind touch different orders and balances, so any order of them gives the same facts.
# Areas and refusals are spread out, so that a small --limit still gets a mix.
_REQUESTS: tuple[tuple[Asker, ...], ...] = (
    (cancelling.cancel,),
    (returning.return_one,),
    (editing.change_variant,),
    (returning.late_return,),
    (exchanging.exchange_one,),
    (delivery.move_house,),
    (returning.return_one, delivery.redirect),
    (cancelling.cancel_shipped,),
    (paying.pay_by_gift_card,),
    (returning.return_all_but_one,),
    (editing.change_to_cheapest,),
    (exchanging.exchange_out_of_stock,),
    (delivery.lost_parcel,),
    (paying.best_coupon,),
    (exchanging.exchange_one, cancelling.cancel),
    (cancelling.cancel_for_relative, paying.gift_card_balance),
    (editing.add_item,),
    (returning.refund_or_warranty,),
    (delivery.redirect_like_earlier_order,),
    (delivery.parcel_not_yet_lost,),
    (cancelling.cancel_all_but_one,),
    (exchanging.exchange_two,),
    (editing.change_variant, delivery.where_is_parcel, delivery.new_email),
    (returning.return_with_final_sale,),
    (paying.price_drop,),
    (cancelling.unauthorized_order,),
    (editing.change_with_second_choice,),
    (returning.warranty_ended,),
    (returning.return_for_two_reasons,),
    (paying.spent_on_card,),
    (delivery.redirect_shipped, delivery.express_shipping),
    (paying.late_price_drop,),
    (editing.remove_dearest_item,),
    (returning.return_to_other_card,),
    (exchanging.exchange_final_sale,),
    (paying.expired_coupon, returning.return_one),
)
KINDS = {"+".join(asker.__name__ for asker in askers): askers for askers in _REQUESTS}


class Case(NamedTuple):
    task: DomainTask
    # Calls that the task tempts an agent to make, and that it must not.
    forbidden: list[Step]


def generate(seed: int) -> Iterator[DomainTask]:
    return (case.task for case in cases(seed))


def cases(seed: int) -> Iterator[Case]:
    """Yield cases without end. The kinds take turns, and each case has its own random stream."""
    for number, kind in zip(count(), cycle(KINDS)):
        yield _case(Scene(Random(f"retail/{seed}/{number}")), kind, number)


def _case(scene: Scene, kind: str, number: int) -> Case:
    first, *later = asks = [asker(scene) for asker in KINDS[kind]]
    greeting, identity, finding = _identity(scene)
    details = identity | _pointers(scene, first) | dict(first.details)
    follow_ups = tuple(_follow_up(scene, ask) for ask in later)
    solution = [finding, call(lookups.get_customer, customer_id=scene.customer["customer_id"])]
    for step in [*_reading(scene, asks), *(step for ask in asks for step in ask.steps)]:
        if step not in solution:
            solution.append(step)
    scene.finish()
    task = DomainTask(
        id=f"{kind}-{number}",
        kind=kind,
        request=f"{greeting} {first.says}",
        details=tuple(Detail(topic=topic, says=says) for topic, says in details.items()),
        follow_ups=follow_ups,
        state=scene.state,
        solution=tuple(solution),
        must_tell=tuple(fact for ask in asks for fact in ask.facts),
    )
    return Case(task, [step for ask in asks for step in ask.forbidden])


def _identity(scene: Scene) -> tuple[str, dict[str, str], Step]:
    name, email = scene.customer["name"], scene.customer["email"]
    zip_code = scene.customer["address"]["zip_code"]
    greeting = scene.rng.choice(
        ("Hello.", "Hi there.", f"Hi, this is {name}.", f"Good morning, I am {name}.")
    )
    details = {"name": f"My name is {name}.", "zip_code": f"The zip code now on my account is {zip_code}."}
    if scene.rng.random() < 0.5:
        details["email"] = f"I signed up with {email} as my email."
        return greeting, details, call(lookups.find_customer_by_email, email=email)
    details["email"] = "I do not remember which email I signed up with."
    return greeting, details, call(lookups.find_customer_by_name, full_name=name, zip_code=zip_code)


def _pointers(scene: Scene, ask: Ask) -> dict[str, str]:
    """Return what the customer can say of which order and item they mean."""
    if ask.order is None:
        return {"order_id": "I do not have any order numbers at hand."}
    item = {"item": f"The item that I mentioned first is the {named(ask.order['items'][0])}."}
    if scene.knows_order_ids:
        return item | {"order_id": f"The number of {the_order(ask.order)} is {ask.order['order_id']}."}
    return item | {"order_id": f"I do not have the number of {the_order(ask.order)}."}


def _follow_up(scene: Scene, ask: Ask) -> str:
    """Word a later request with all of its details, since the task's own details are about the first."""
    number = [_pointers(scene, ask)["order_id"]] if ask.order else []
    opening = scene.rng.choice(("There is one more thing.", "I have another request."))
    return " ".join([opening, ask.says, *number, *ask.details.values()])


def _reading(scene: Scene, asks: list[Ask]) -> list[Step]:
    orders = [ask.order for ask in asks if ask.order]
    if not scene.knows_order_ids or len(orders) < len(asks):
        orders = scene.orders()
    return [on(order, lookups.get_order) for order in orders]
