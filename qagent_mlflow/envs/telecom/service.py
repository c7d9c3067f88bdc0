"""What works on the customer's phone, given its settings and the carrier's records."""

from typing import Literal

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.records import Row, plan_of, row

MESSAGING_PERMISSIONS = ("sms", "storage")


def own_line(state: State) -> Row:
    return row(state, "line", state["phone"]["line_id"])


def line_is_live(state: State) -> bool:
    line = own_line(state)
    return bool(line["status"] == "active" and line["provisioned"])


def has_service(state: State) -> bool:
    phone = state["phone"]
    if any(entry["city"] == phone["city"] and entry["status"] == "in_progress" for entry in state["outages"]):
        return False
    ready = phone["sim"] == "ready" and phone["registered"] and phone["radio_works"]
    return bool(ready and not phone["airplane_mode"] and line_is_live(state))


def data_speed(state: State) -> Literal["none", "slow", "fast"]:
    phone, line = state["phone"], own_line(state)
    stranded = phone["abroad"] and not (phone["data_roaming"] and line["roaming"])
    used_up = line["data_used_gb"] >= plan_of(state, line)["data_gb"] + line["extra_data_gb"]
    if not has_service(state) or not phone["mobile_data"] or phone["apn"] == "wrong" or stranded or used_up:
        return "none"
    return "slow" if phone["network_mode"] != "automatic" or phone["data_saver"] or phone["vpn"] else "fast"


def sends_pictures(state: State) -> bool:
    phone = state["phone"]
    return bool(
        data_speed(state) != "none"
        and own_line(state)["picture_messaging"]
        and phone["network_mode"] != "2g"
        and phone["apn"] == "default"
        and not phone["wifi_calling"]
        and set(MESSAGING_PERMISSIONS) <= set(phone["permissions"])
    )


def symptom(state: State) -> str | None:
    """Return the most basic thing that does not work, in the customer's words."""
    if not has_service(state):
        return "My phone still has no service."
    if (speed := data_speed(state)) != "fast":
        return f"My mobile data {'is still slow' if speed == 'slow' else 'still does not work'}."
    return None if sends_pictures(state) else "I still cannot send picture messages."
