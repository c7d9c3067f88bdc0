"""Faults that can be mended. Each breaks one thing, and adds the steps that find and mend it."""

from collections.abc import Callable, Sequence

from qagent_mlflow.envs.domain.task import Detail
from qagent_mlflow.envs.telecom.case import Case
from qagent_mlflow.envs.telecom.records import MOST_EXTRA_GB, amount_of
from qagent_mlflow.envs.telecom.service import MESSAGING_PERMISSIONS

Fault = Callable[[Case], None]

_ABROAD = ("Lisbon, Portugal", "Osaka, Japan", "Lima, Peru", "Nairobi, Kenya", "Oslo, Norway", "Pune, India")


def _switch(setting: str, check: str, *, good: bool) -> Fault:
    def fault(case: Case) -> None:
        case.phone[setting] = not good
        case.user(check)
        case.user(f"set_{setting}", on=good)

    return fault


airplane_mode = _switch("airplane_mode", "check_status_bar", good=False)
data_off = _switch("mobile_data", "check_network_settings", good=True)
data_roaming_off = _switch("data_roaming", "check_network_settings", good=True)
data_saver = _switch("data_saver", "check_data_saver", good=False)
vpn = _switch("vpn", "check_vpn", good=False)
wifi_calling = _switch("wifi_calling", "check_wifi_calling", good=False)


def loose_sim(case: Case) -> None:
    case.phone["sim"] = "unseated"
    case.user("check_sim")
    case.user("reseat_sim")


def locked_sim(case: Case) -> None:
    case.phone["sim"] = "locked"
    case.user("check_sim")
    case.agent("get_sim_unlock_code", line_id=case.line_id)
    case.user("enter_sim_unlock_code", code=case.line["unlock_code"])


def suspend(case: Case, reason: str) -> None:
    case.line.update(status="suspended", suspended_for=reason)
    case.phone["registered"] = False


def reported_lost(case: Case) -> None:
    suspend(case, "lost")
    case.agent("resume_line", line_id=case.line_id)
    case.needs_restart = True


def overdue_bills(case: Case) -> None:
    suspend(case, "unpaid_bill")
    case.agent("list_bills", customer_id=case.customer_id)
    for bill in case.bills[case.rng.choice((1, 2, 2)) : 3]:
        bill["status"] = "overdue"
        case.agent("send_payment_request", bill_id=bill["bill_id"])
        case.user("accept_payment_request")
        case.tell_amount(amount_of(bill))
    case.agent("resume_line", line_id=case.line_id)
    case.needs_restart = True


def unprovisioned(case: Case) -> None:
    case.line["provisioned"] = case.phone["registered"] = False
    case.agent("reprovision_line", line_id=case.line_id)
    case.needs_restart = True


def go_abroad(case: Case) -> None:
    place = case.rng.choice(_ABROAD)
    case.phone.update(abroad=True, data_roaming=True, city=place.split(",")[0])
    case.location = f"I am abroad, in {place}."


def line_not_roaming(case: Case) -> None:
    """Turn roaming off for the line.

    This chooses the plan, so it must precede any fault that reads the plan.
    """
    go_abroad(case)
    plan = case.put_on_plan(case.line, lambda plan: plan["daily_roaming_price"])
    case.agent("list_plans")
    case.agent("set_line_feature", line_id=case.line_id, feature="roaming", enabled=True)
    case.tell_amount(plan["daily_roaming_price"])


def use_up_data(case: Case, extra: int, wanted: int) -> None:
    case.line.update(extra_data_gb=extra, data_used_gb=float(case.plan["data_gb"] + extra))
    says = f"If my data has run out, I want to buy exactly {wanted} GB more, and no other amount."
    case.details.append(
        Detail(topic="amount", says=says, cues=("gb", "gigabytes", "extra data", "more data"))
    )
    case.agent("get_usage", line_id=case.line_id)


def data_used_up(case: Case) -> None:
    wanted = case.rng.randint(1, 3)
    use_up_data(case, case.rng.randint(0, MOST_EXTRA_GB - wanted), wanted)
    case.agent("add_data", line_id=case.line_id, gigabytes=wanted)
    case.tell_amount(wanted * case.plan["price_per_extra_gb"])


def _apn(value: str) -> Fault:
    def fault(case: Case) -> None:
        case.phone["apn"] = value
        case.user("check_apn")
        case.user("reset_apn")
        case.needs_restart = True

    return fault


def _network(mode: str) -> Fault:
    def fault(case: Case) -> None:
        case.phone["network_mode"] = mode
        case.user("check_network_settings")
        case.user("set_network_mode", mode="automatic")

    return fault


wrong_apn, no_mmsc = _apn("wrong"), _apn("no_mmsc")
on_2g, on_3g = _network("2g"), _network("3g")


def pictures_disabled(case: Case) -> None:
    case.line["picture_messaging"] = False
    case.agent("set_line_feature", line_id=case.line_id, feature="picture_messaging", enabled=True)


def missing_permissions(case: Case) -> None:
    case.user("check_app_permissions")
    for permission in case.rng.sample(MESSAGING_PERMISSIONS, case.rng.randint(1, 2)):
        case.phone["permissions"].remove(permission)
        case.user("grant_app_permission", permission=permission)


def some(case: Case, faults: Sequence[Fault], least: int, most: int) -> list[Fault]:
    """Draw between `least` and `most` of the faults, and keep their order."""
    chosen = case.rng.sample(range(len(faults)), case.rng.randint(least, most))
    return [faults[index] for index in sorted(chosen)]
