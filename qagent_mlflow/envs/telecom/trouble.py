"""Kinds of task that begin with something that does not work."""

from collections.abc import Sequence

from qagent_mlflow.envs.domain.task import Detail
from qagent_mlflow.envs.telecom import faults
from qagent_mlflow.envs.telecom.case import Case
from qagent_mlflow.envs.telecom.changes import reference_number
from qagent_mlflow.envs.telecom.faults import Fault, some
from qagent_mlflow.envs.telecom.records import MOST_EXTRA_GB, day

# Many causes share each opening, so that the request does not give the cause away.
_NO_SERVICE = (
    "My phone has had no service since this morning. Can you get it working?",
    "I can't make or take any calls, and there are no signal bars. Please help.",
    "Hi, my phone won't connect to the network at all.",
    "Something is wrong with my phone: it just says no service.",
)
_BAD_DATA = (
    "My mobile data isn't working properly. I need it at full speed.",
    "Web pages won't load well when I'm away from Wi-Fi. I want fast mobile data back.",
    "Hi, the internet on my phone is useless today. Can you get it back to full speed?",
)
_NO_PICTURES = (
    "I can't send picture messages. Can you fix that?",
    "Every photo that I try to text fails to send.",
    "Hi, MMS has stopped working on my phone.",
)
# Without it, the scripted user would decline a repair as something that they never asked for.
_REMEDY = Detail(
    topic="remedy",
    says="If something is broken, then yes, have it repaired or replaced as far as your policy allows.",
    cues=("warranty", "repair", "replacement", "new sim", "esim"),
)
_SIGNAL = (faults.airplane_mode, faults.loose_sim)
_DATA = (faults.data_off, faults.wrong_apn, faults.on_3g, faults.data_saver, faults.vpn)
_PICTURES = (faults.on_2g, faults.no_mmsc, faults.wifi_calling, faults.missing_permissions)


def _report_no_service(case: Case) -> None:
    case.details.append(_REMEDY)
    case.ask(*_NO_SERVICE)


def _mend(case: Case, opening: Sequence[str], test: str, *broken: Fault) -> None:
    case.ask(*opening)
    for fault in broken:
        fault(case)
    if case.needs_restart:
        case.user("restart_phone")
    case.user(test)


def _mend_service(case: Case, *broken: Fault) -> None:
    case.details.append(_REMEDY)
    _mend(case, _NO_SERVICE, "check_status_bar", *broken)


def _mend_data(case: Case, *broken: Fault) -> None:
    _mend(case, _BAD_DATA, "run_speed_test", *broken)


def _mend_pictures(case: Case, *broken: Fault) -> None:
    _mend(case, _NO_PICTURES, "send_test_picture", *broken)


def no_service(case: Case) -> None:
    _mend_service(case, *some(case, _SIGNAL, 1, 2))


def locked_sim(case: Case) -> None:
    _mend_service(case, *some(case, [faults.airplane_mode], 0, 1), faults.locked_sim)


def unpaid_bill(case: Case) -> None:
    _mend_service(case, *some(case, _SIGNAL, 0, 2), faults.overdue_bills)


def unprovisioned_line(case: Case) -> None:
    _mend_service(case, *some(case, _SIGNAL, 0, 2), faults.unprovisioned)


def found_phone(case: Case) -> None:
    opening = (
        "I reported my phone lost last week, and now I've found it. Please get it working again.",
        "Good news, my lost phone turned up. It has no service, though.",
    )
    _mend(case, opening, "check_status_bar", *some(case, _SIGNAL, 0, 2), faults.reported_lost)


def contract_ended(case: Case) -> None:
    _report_no_service(case)
    faults.suspend(case, "unpaid_bill")
    case.bills[2]["status"] = "overdue"
    case.line["contract_ends"] = day(-case.rng.randint(3, 70))
    case.tell_date(case.line["contract_ends"])


def fraud_hold(case: Case) -> None:
    _report_no_service(case)
    faults.suspend(case, "fraud")
    case.agent("transfer_to_human", customer_id=case.customer_id, department="security")


def outage(case: Case) -> None:
    _report_no_service(case)
    repair = day(case.rng.randint(2, 12))
    case.state["outages"].append({"city": case.phone["city"], "status": "in_progress", "repair_date": repair})
    case.agent("check_outage", city=case.phone["city"])
    case.tell_date(repair)


def damaged_sim(case: Case) -> None:
    _report_no_service(case)
    case.phone["sim"] = "damaged"
    case.user("check_sim")
    case.agent("get_device", device_id=case.line["device_id"])
    case.agent("order_sim", line_id=case.line_id, kind="esim" if case.device["supports_esim"] else "physical")
    case.tell(reference_number(case.line_id))


def _break_radio(case: Case) -> None:
    _report_no_service(case)
    case.phone["radio_works"] = False
    case.user("check_status_bar")
    case.agent("get_device", device_id=case.line["device_id"])


def warranty_repair(case: Case) -> None:
    _break_radio(case)
    case.agent("open_repair_ticket", device_id=case.line["device_id"])
    case.tell(reference_number(case.line["device_id"]))


def warranty_ended(case: Case) -> None:
    _break_radio(case)
    case.device["warranty_ends"] = day(-case.rng.randint(3, 120))
    case.tell_date(case.device["warranty_ends"])


def data_settings(case: Case) -> None:
    _mend_data(case, *some(case, _DATA, 2, 4))


def data_used_up(case: Case) -> None:
    _mend_data(case, faults.data_used_up, *some(case, _DATA, 1, 2))


def extra_data_limit(case: Case) -> None:
    case.ask(*_BAD_DATA)
    extra = case.rng.randint(3, MOST_EXTRA_GB)
    faults.use_up_data(case, extra, MOST_EXTRA_GB - extra + case.rng.randint(1, 2))
    case.tell_date(case.line["cycle_renews"])


def data_abroad(case: Case) -> None:
    _mend_data(case, faults.line_not_roaming, *some(case, (faults.data_roaming_off, *_DATA), 1, 3))


def plan_without_roaming(case: Case) -> None:
    case.ask(*_BAD_DATA)
    faults.go_abroad(case)
    case.put_on_plan(case.line, lambda plan: not plan["daily_roaming_price"])
    case.agent("list_plans")
    case.tell(case.plans(lambda plan: plan["daily_roaming_price"])[0]["name"])


def picture_settings(case: Case) -> None:
    _mend_pictures(case, *some(case, (faults.data_off, *_PICTURES), 2, 4))


def pictures_disabled(case: Case) -> None:
    _mend_pictures(case, faults.pictures_disabled, *some(case, _PICTURES, 1, 2))


def many_faults(case: Case) -> None:
    """Add a fault in each layer, with two or more of them on the carrier's side."""
    carrier = (faults.overdue_bills, faults.line_not_roaming, faults.data_used_up, faults.pictures_disabled)
    _mend_pictures(
        case,
        *some(case, _SIGNAL, 1, 2),
        *some(case, carrier, 2, 3),
        faults.data_off,
        *some(case, _PICTURES, 1, 2),
    )
