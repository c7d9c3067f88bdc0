"""The shop's tables, and how a row is found."""

from typing import Literal, NotRequired, TypedDict

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.toolbox import NotAllowed, NotFound

Status = Literal["pending", "shipped", "delivered", "cancelled", "lost"]
Speed = Literal["standard", "express"]
CancelReason = Literal["ordered_by_mistake", "found_cheaper", "too_slow", "not_authorized"]
ReturnReason = Literal["changed_mind", "faulty", "not_as_described"]
Remedy = Literal["refund", "reship"]


class Address(TypedDict):
    street: str
    city: str
    zip_code: str


class PaymentMethod(TypedDict):
    payment_method_id: str
    kind: str
    last_four: NotRequired[str]
    balance: NotRequired[float]


class Customer(TypedDict):
    customer_id: str
    name: str
    email: str
    tier: Literal["basic", "plus"]
    address: Address
    payment_methods: list[PaymentMethod]


class Variant(TypedDict):
    item_id: str
    options: dict[str, str]
    price: float
    in_stock: bool
    restock_on: NotRequired[str]


class Product(TypedDict):
    product_id: str
    name: str
    variants: list[Variant]


class Line(TypedDict):
    item_id: str
    product_id: str
    name: str
    options: dict[str, str]
    price: float
    final_sale: bool
    warranty_until: NotRequired[str]
    # The return, exchange, warranty claim or price refund that the item has had.
    service: NotRequired[dict[str, str | float]]


class Order(TypedDict):
    order_id: str
    customer_id: str
    status: Status
    placed_on: str
    address: Address
    payment_method_id: str
    items: list[Line]
    shipping: Speed
    shipping_fee: float
    total: float
    coupon: NotRequired[str]
    discount: NotRequired[float]
    tracking_number: NotRequired[str]
    delivered_on: NotRequired[str]
    cancel_reason: NotRequired[CancelReason]
    remedy: NotRequired[Remedy]


class Parcel(TypedDict):
    tracking_number: str
    due_on: str
    last_seen_in: str


class Coupon(TypedDict):
    code: str
    discount: float
    minimum_total: float
    valid_until: str


def customer_of(state: State, customer_id: str) -> Customer:
    customer: Customer = state["customers"][_key(state, "customer", customer_id)]
    return customer


def product_of(state: State, product_id: str) -> Product:
    product: Product = state["products"][_key(state, "product", product_id)]
    return product


def parcel_of(state: State, tracking_number: str) -> Parcel:
    parcel: Parcel = state["parcels"][_key(state, "parcel", tracking_number)]
    return parcel


def coupon_of(state: State, code: str) -> Coupon:
    coupon: Coupon = state["coupons"][_key(state, "coupon", code)]
    return coupon


def order_of(state: State, order_id: str, needed: Status | None = None) -> Order:
    order: Order = state["orders"][_key(state, "order", order_id)]
    if needed and order["status"] != needed:
        raise NotAllowed(f"order {order['order_id']} is {order['status']}, and this needs a {needed} order.")
    return order


def line_of(order: Order, item_id: str) -> Line:
    for line in order["items"]:
        if line["item_id"] == _plain(item_id):
            return line
    raise NotFound(f"item {item_id} not found in order {order['order_id']}.")


def variant_of(state: State, item_id: str) -> tuple[Product, Variant]:
    for product in state["products"].values():
        for variant in product["variants"]:
            if variant["item_id"] == _plain(item_id):
                return product, variant
    raise NotFound(f"item {item_id} not found.")


def method_of(state: State, order: Order, payment_method_id: str) -> PaymentMethod:
    """Find a payment method among those of the order's owner."""
    for method in customer_of(state, order["customer_id"])["payment_methods"]:
        if method["payment_method_id"] == _plain(payment_method_id):
            return method
    raise NotFound(f"payment method {payment_method_id} not found on this customer's account.")


def new_line(product: Product, variant: Variant) -> Line:
    return Line(
        item_id=variant["item_id"],
        product_id=product["product_id"],
        name=product["name"],
        options=dict(variant["options"]),
        price=variant["price"],
        final_sale=False,
    )


def _key(state: State, noun: str, given: str) -> str:
    if _plain(given) not in state[f"{noun}s"]:
        raise NotFound(f"{noun} {given} not found.")
    return _plain(given)


def _plain(given: str) -> str:
    return given.strip().removeprefix("#").upper()
