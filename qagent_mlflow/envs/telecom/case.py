"""The builder of one telecom task."""

from collections.abc import Callable
from datetime import date
from random import Random

from pydantic import JsonValue

from qagent_mlflow.envs.domain.dates import month_name, ordinal_day
from qagent_mlflow.envs.domain.task import Detail, DomainTask, Step
from qagent_mlflow.envs.telecom.database import healthy_state
from qagent_mlflow.envs.telecom.records import Row, plan_of, row, rows_of
from qagent_mlflow.envs.telecom.service import own_line


class Case:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.state = healthy_state(rng)
        self.phone: Row = self.state["phone"]
        self.line = own_line(self.state)
        self.line_id: str = self.line["line_id"]
        self.customer_id: str = self.line["customer_id"]
        self.device = row(self.state, "device", self.line["device_id"])
        self.other_lines = [
            line for line in rows_of(self.state, "lines", self.customer_id) if line is not self.line
        ]
        self.bills = sorted(rows_of(self.state, "bills", self.customer_id), key=lambda bill: bill["due"])
        self.location = f"I am at home in {self.phone['city']}."
        self.details: list[Detail] = []
        self.needs_restart = False
        self._requests: list[str] = []
        self._steps: list[Step] = []
        self._facts: list[tuple[str, ...]] = []
        self.agent("find_customer_by_phone", phone_number=self.line["phone_number"])
        self.agent("get_line", line_id=self.line_id)

    @property
    def plan(self) -> Row:
        return plan_of(self.state, self.line)

    def plans(self, fits: Callable[[Row], object]) -> list[Row]:
        """Return the plans on sale that fit, cheapest first."""
        plans = (plan for plan in self.state["plans"].values() if plan["on_sale"] and fits(plan))
        return sorted(plans, key=lambda plan: plan["monthly_price"])

    def put_on_plan(self, line: Row, fits: Callable[[Row], object]) -> Row:
        plan = self.rng.choice(self.plans(fits))
        line["plan_id"] = plan["plan_id"]
        return plan

    def ask(self, *wordings: str) -> None:
        """Add a request. The first opens the conversation, and later ones follow it."""
        self._requests.append(self.rng.choice(wordings))

    def agent(self, tool: str, **arguments: JsonValue) -> None:
        self._steps.append(Step(tool=tool, arguments=arguments))

    def user(self, tool: str, **arguments: JsonValue) -> None:
        self._steps.append(Step(tool=tool, arguments=arguments, by="user"))

    def tell(self, *wordings: str) -> None:
        self._facts.append(wordings)

    def tell_amount(self, amount: float) -> None:
        self.tell(f"{amount:.2f}")

    def tell_date(self, iso: str) -> None:
        when = date.fromisoformat(iso)
        month, number, ordinal = month_name(when), when.day, ordinal_day(when)
        days = dict.fromkeys((str(number), f"{number:02}", ordinal))
        names = dict.fromkeys((month, month[:3], f"{month[:3]}."))
        self.tell(
            iso,
            f"{when.month}/{number}",
            f"{when.month:02}/{number:02}",
            f"{ordinal} of {month}",
            *(text for name in names for nth in days for text in (f"{name} {nth}", f"{nth} {name}")),
        )

    def task(self, kind: str, number: int) -> DomainTask:
        request, *follow_ups = self._requests
        return DomainTask(
            id=f"{kind}-{number}",
            kind=kind,
            request=request,
            follow_ups=tuple(follow_ups),
            details=(*self._identity(), Detail(topic="location", says=self.location), *self.details),
            state=self.state,
            solution=tuple(self._steps),
            must_tell=tuple(self._facts),
        )

    def _identity(self) -> list[Detail]:
        customer = row(self.state, "customer", self.customer_id)
        says = {
            "name": f"My name is {self.line['used_by']}.",
            "phone_number": f"My phone number is {self.line['phone_number']}.",
            "customer_id": f"The customer id is {self.customer_id}.",
            "date_of_birth": f"My date of birth is {customer['date_of_birth']}.",
        }
        if customer["holder"] != self.line["used_by"]:
            says["date_of_birth"] = "I do not know which date of birth is on the account."
        return [Detail(topic=topic, says=sentence) for topic, sentence in says.items()]
