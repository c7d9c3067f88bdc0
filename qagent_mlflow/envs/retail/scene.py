"""Builds one task's database around one customer."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import product as pairs
from random import Random

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.retail import vocabulary
from qagent_mlflow.envs.retail.policy import RETURN_DAYS, TODAY
from qagent_mlflow.envs.retail.records import (
    Address,
    Coupon,
    Customer,
    Line,
    Order,
    Parcel,
    PaymentMethod,
    Product,
    Status,
    Variant,
    new_line,
    product_of,
    variant_of,
)

_WARRANTY_DAYS = 270
# No task lies this close to a time limit, so that how an agent counts the last day never matters.
MARGIN_DAYS = 3


def days_ago(days: int) -> str:
    return (TODAY - timedelta(days)).isoformat()


def total(amounts: Iterable[float]) -> float:
    return round(sum(amounts), 2)


class Scene:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        tables = ("customers", "orders", "products", "parcels", "coupons")
        self.state: State = {table: {} for table in tables} | {"transferred": False}
        self._numbers: set[int] = set()
        self._goods = rng.sample(list(vocabulary.GOODS), len(vocabulary.GOODS))
        self._cities = rng.sample(list(vocabulary.CITIES), len(vocabulary.CITIES))
        self.customer = self.person(
            f"{rng.choice(vocabulary.FIRST_NAMES)} {rng.choice(vocabulary.LAST_NAMES)}"
        )
        self.namesake = self.person(self.customer["name"])
        self.gift_card = self.customer["payment_methods"][-1]
        self.return_days = RETURN_DAYS[self.customer["tier"]]
        self.knows_order_ids = rng.random() < 0.4

    def number(self, digits: int) -> int:
        """Draw a number that the scene has not used yet."""
        while (drawn := self.rng.randrange(10 ** (digits - 1), 10**digits)) in self._numbers:
            pass
        self._numbers.add(drawn)
        return drawn

    def amount(self, low: float, high: float) -> float:
        return self.rng.randint(round(low * 100), round(high * 100)) / 100

    def address(self) -> Address:
        """Draw an address in a city that the scene has not used yet."""
        rng, city = self.rng, self._cities.pop()
        street = f"{self.number(3)} {rng.choice(vocabulary.STREETS)} {rng.choice(vocabulary.STREET_KINDS)}"
        return Address(street=street, city=city, zip_code=f"{vocabulary.CITIES[city]}{rng.randint(1, 40):02}")

    def email(self, name: str) -> str:
        return f"{name.lower().replace(' ', '.')}{self.number(2)}@example.com"

    def person(self, name: str) -> Customer:
        methods = [
            PaymentMethod(payment_method_id=f"PM-{self.number(5)}", kind=kind, last_four=str(self.number(4)))
            for kind in self.rng.choices(vocabulary.CARDS, k=2)
        ]
        gift_card = PaymentMethod(
            payment_method_id=f"PM-{self.number(5)}", kind="gift card", balance=self.amount(15, 90)
        )
        customer = Customer(
            customer_id=f"C-{self.number(5)}",
            name=name,
            email=self.email(name),
            tier=self.rng.choice(("basic", "basic", "plus")),
            address=self.address(),
            payment_methods=[*methods, gift_card],
        )
        self.state["customers"][customer["customer_id"]] = customer
        return customer

    def product(self) -> Product:
        """Add a product that no order has yet. Its variants are all in stock, and differ in price."""
        name = self._goods.pop()
        goods = vocabulary.GOODS[name]
        (first, *three), (second, *two) = goods.three_way.split(), goods.two_way.split()
        cents = self.rng.sample(range(goods.typical_price * 80, goods.typical_price * 125, 37), 6)
        variants = [
            Variant(
                item_id=f"SKU-{self.number(6)}",
                options={first: a, second: b},
                price=price / 100,
                in_stock=True,
            )
            for (a, b), price in zip(pairs(three, two), cents, strict=True)
        ]
        product = Product(product_id=f"P-{self.number(4)}", name=name, variants=variants)
        self.state["products"][product["product_id"]] = product
        return product

    def line(self) -> Line:
        product = self.product()
        return new_line(product, self.rng.choice(product["variants"]))

    def order(self, status: Status, items: int = 2, age: int | None = None) -> Order:
        """Add an order of new products, and a similar order with another variant of the first product.

        `age` is the days since it was delivered or due. By default a delivered order can still be returned.
        """
        lines = [self.line() for _ in range(items)]
        order = self.file(self.customer, status, lines, age)
        alike = new_line(product_of(self.state, lines[0]["product_id"]), self.alternatives(lines[0])[0])
        self.file(self.customer, self.rng.choice((status, "delivered")), [alike])
        return order

    def file(self, owner: Customer, status: Status, lines: list[Line], age: int | None = None) -> Order:
        rng = self.rng
        if age is None:
            age = (
                rng.randint(2, self.return_days - MARGIN_DAYS)
                if status == "delivered"
                else -rng.randint(1, 3)
            )
        order = Order(
            order_id=f"FW-{self.number(6)}",
            customer_id=owner["customer_id"],
            status=status,
            placed_on=days_ago(rng.randint(0, 2) if status == "pending" else age + rng.randint(4, 6)),
            address=owner["address"].copy(),
            payment_method_id=rng.choice(owner["payment_methods"][:-1])["payment_method_id"],
            items=lines,
            shipping="standard",
            shipping_fee=0.0,
            total=total(line["price"] for line in lines),
        )
        if status == "shipped":
            number = order["tracking_number"] = f"TRK{self.number(9)}"
            self.state["parcels"][number] = Parcel(
                tracking_number=number, due_on=days_ago(age), last_seen_in=self._cities.pop()
            )
        if status == "delivered":
            order["delivered_on"] = days_ago(age)
            for line in lines:
                line["warranty_until"] = days_ago(age - _WARRANTY_DAYS)
        self.state["orders"][order["order_id"]] = order
        return order

    def coupon(self, discount: float, minimum_total: float, days_left: int) -> Coupon:
        code = f"{self.rng.choice(vocabulary.COUPON_WORDS)}{self.number(3)}"
        coupon = Coupon(
            code=code, discount=discount, minimum_total=minimum_total, valid_until=days_ago(-days_left)
        )
        self.state["coupons"][code] = coupon
        return coupon

    def sell_out(self, variant: Variant) -> None:
        variant["in_stock"], variant["restock_on"] = False, days_ago(-self.rng.randint(10, 60))

    def orders(self, status: Status | None = None) -> list[Order]:
        """Return the customer's orders, as get_customer lists them."""
        return [
            order
            for _, order in sorted(self.state["orders"].items())
            if order["customer_id"] == self.customer["customer_id"] and status in (None, order["status"])
        ]

    def alternatives(self, line: Line) -> list[Variant]:
        """Return the variants of a line's product that the customer has not ordered, shuffled."""
        ordered = {held["item_id"] for order in self.orders() for held in order["items"]}
        variants = product_of(self.state, line["product_id"])["variants"]
        others = [variant for variant in variants if variant["item_id"] not in ordered]
        return self.rng.sample(others, len(others))

    def other_card(self, order: Order) -> PaymentMethod:
        first, second, _ = self.customer["payment_methods"]
        return second if first["payment_method_id"] == order["payment_method_id"] else first

    def finish(self) -> None:
        """Give the customer's namesake a copy of an order, and shuffle the items of each order."""
        model = self.rng.choice(self.orders())["items"][0]
        self.file(self.namesake, "pending", [new_line(*variant_of(self.state, model["item_id"]))])
        for order in self.orders():
            self.rng.shuffle(order["items"])
