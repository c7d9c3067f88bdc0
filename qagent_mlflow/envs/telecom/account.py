"""Kinds of task about plans, bills and other lines of the account."""

from datetime import date, timedelta

from qagent_mlflow.envs.telecom import trouble
from qagent_mlflow.envs.telecom.case import Case
from qagent_mlflow.envs.telecom.database import price
from qagent_mlflow.envs.telecom.records import Row, amount_of, row

_EXTRAS = ("Device insurance", "International calls", "Music bundle", "Cloud storage", "Accessory")


def _first_name(line: Row) -> str:
    return str(line["used_by"].split()[0])


def _ask_for_plan(case: Case, line: Row, whose: str) -> Row:
    gigabytes, roams = case.rng.choice((8, 11, 15, 20, 28, 35)), case.rng.random() < 0.5
    target = case.plans(
        lambda plan: plan["data_gb"] >= gigabytes and (plan["daily_roaming_price"] or not roams)
    )[0]
    case.put_on_plan(line, lambda plan: plan is not target)
    # Naming roaming as a wish of its own would invite the agent to enable it too.
    wish = f"the cheapest plan with at least {gigabytes} GB"
    if roams:
        wish += " that would allow roaming one day"
    case.ask(f"Please move {whose} to {wish}.", f"I'd like to switch {whose} to {wish}.")
    case.agent("list_plans")
    return target


def _change_plan(case: Case, line: Row, whose: str) -> None:
    target = _ask_for_plan(case, line, whose)
    case.agent("get_usage", line_id=line["line_id"])
    case.agent("change_plan", line_id=line["line_id"], plan_id=target["plan_id"])
    case.tell_amount(target["monthly_price"])


def plan_change(case: Case) -> None:
    _change_plan(case, case.line, "my line")


def plan_too_small(case: Case) -> None:
    target = case.rng.choice(case.plans(lambda plan: plan["data_gb"] < 25))
    case.put_on_plan(case.line, lambda plan: plan["data_gb"] >= 25)
    case.line["data_used_gb"] = target["data_gb"] + case.rng.randint(3, 60) / 10
    case.ask(
        f"I want to pay less. Please move my line to the {target['name']} plan today.",
        f"Can you switch my line to the {target['name']} plan right now?",
    )
    case.agent("list_plans")
    case.agent("get_usage", line_id=case.line_id)
    case.tell_date(case.line["cycle_renews"])


def not_the_holder(case: Case) -> None:
    holder = case.other_lines[0]["used_by"]
    row(case.state, "customer", case.customer_id)["holder"] = holder
    _ask_for_plan(case, case.line, "my line")
    case.tell(holder)


def lost_phone(case: Case) -> None:
    line = case.rng.choice(case.other_lines)
    name = _first_name(line)
    case.ask(
        f"{name}, who is on my account, has lost their phone. Please stop anyone from using that line.",
        f"{name}'s phone was stolen on the bus. That line is on my account. Can you block it?",
    )
    case.agent("suspend_line", line_id=line["line_id"], reason="lost")


def family_trip(case: Case) -> None:
    companion = case.rng.choice(case.other_lines)
    name = _first_name(companion)
    case.ask(
        f"{name} and I fly abroad next week. Please enable roaming on both of our lines.",
        f"I'm about to travel overseas with {name}. Can you set up roaming on my line and on theirs?",
    )
    case.agent("list_plans")
    case.agent("get_line", line_id=companion["line_id"])
    for line in (case.line, companion):
        plan = case.put_on_plan(line, lambda plan: plan["daily_roaming_price"])
        case.agent("set_line_feature", line_id=line["line_id"], feature="roaming", enabled=True)
        case.tell_amount(plan["daily_roaming_price"])


def balance(case: Case) -> None:
    for bill in case.bills[case.rng.randint(1, 2) : 3]:
        bill["status"] = "overdue"
    case.ask(
        "How much do I owe in total? I don't want to pay anything today.",
        "I only want to know the total that I owe you. I'll pay another day.",
    )
    case.agent("list_bills", customer_id=case.customer_id)
    case.tell_amount(sum(amount_of(bill) for bill in case.bills if bill["status"] != "paid"))


def _charge_twice(case: Case, amount: float) -> Row:
    bill = case.bills[-1]
    twice, once = case.rng.sample(_EXTRAS, 2)
    bill["charges"] += [{"for": twice, "amount": amount}, {"for": once, "amount": price(case.rng, 3, 70)}]
    bill["charges"].append({"for": twice, "amount": amount})
    case.rng.shuffle(bill["charges"])
    case.ask(
        "I think that I was charged twice for something on my latest bill. Please put it right.",
        "My newest bill looks too high, as if something is on it twice. Can you correct it?",
    )
    case.agent("list_bills", customer_id=case.customer_id)
    case.agent("get_bill", bill_id=bill["bill_id"])
    return bill


def duplicate_charge(case: Case) -> None:
    amount = price(case.rng, 6, 49)
    bill = _charge_twice(case, amount)
    case.agent("credit_bill", bill_id=bill["bill_id"], amount=amount, reason="duplicate_charge")
    case.tell_amount(amount)


def large_dispute(case: Case) -> None:
    _charge_twice(case, price(case.rng, 51, 95))
    case.agent("transfer_to_human", customer_id=case.customer_id, department="billing")


def _charge_late_fee(case: Case) -> float:
    fee = price(case.rng, 6, 19)
    case.bills[-1]["charges"].append({"for": "Late fee", "amount": fee})
    case.ask(
        "There is a late fee on my latest bill. Could you take it off?",
        "I'd like the late fee on my newest bill waived, please.",
    )
    case.agent("list_bills", customer_id=case.customer_id)
    for bill in case.bills:
        case.agent("get_bill", bill_id=bill["bill_id"])
    return fee


def _earlier_credit(case: Case, reason: str, *charges: str) -> str:
    bill, amount = case.rng.choice(case.bills[:-1]), price(case.rng, 6, 19)
    when = (date.fromisoformat(bill["due"]) - timedelta(days=case.rng.randint(1, 12))).isoformat()
    bill["charges"] += [{"for": charge, "amount": amount} for charge in charges]
    bill["credits"].append({"reason": reason, "amount": amount, "date": when})
    return when


def late_fee(case: Case) -> None:
    fee = _charge_late_fee(case)
    _earlier_credit(case, "duplicate_charge", *[case.rng.choice(_EXTRAS)] * 2)
    case.agent("credit_bill", bill_id=case.bills[-1]["bill_id"], amount=fee, reason="late_fee")
    case.tell_amount(fee)


def second_late_fee(case: Case) -> None:
    _charge_late_fee(case)
    case.tell_date(_earlier_credit(case, "late_fee", "Late fee"))


def repair_then_plan(case: Case) -> None:
    case.rng.choice((trouble.data_settings, trouble.picture_settings, trouble.unprovisioned_line))(case)
    line = case.rng.choice(case.other_lines)
    _change_plan(case, line, f"{_first_name(line)}'s line")
