"""The things on a phone that an agent talks about, and the words for them."""

import re

from qagent_mlflow.envs.telecom.clauses import NEGATION

# At one place in a text the earliest entry wins, so "data roaming" is never read as "data".
_WORDS = {
    "airplane_mode": r"(?:(?:air ?|aero)?plane|flight) (?:mode|icon|symbol|toggle|switch)",
    "data_roaming": r"(?:mobile )?(?:data )?roaming",
    "data_saver": r"data[ -]sav(?:er|ing)|low data mode|data restrictions?",
    "wifi_calling": r"wi-?fi[ -]calling",
    "vpn": r"vpns?",
    "apn": r"apns?|access point names?|mmsc",
    "permissions": r"permissions?|(?:storage|sms) access|access (?:to )?(?:your )?(?:storage|sms)"
    r"|sms and storage|storage and sms",
    "network_mode": r"network mode|preferred network|[2-5]g ?/ ?(?:[2-5]g|lte)"
    r"|(?:to|on|off|from) (?:automatic|[2-5]g|lte)",
    "network": r"network (?:settings|status)",
    "code": r"(?:unlock |puk )?code|puk",
    "sim": r"sim",
    "payment": r"payments?(?: requests?)?|(?:a|the|this|that|new|second) request",
    "speed": r"(?:mobile )?(?:data )?speed(?: ?test)?s?|(?<!& )internet|brows(?:e|er|ing)"
    r"|web ?(?:site|page)s?|data connection",
    "picture": r"(?:mms|(?:picture|photo|multimedia) messag\w+)(?! settings| issue| problem)"
    r"|(?:a|test|another|that|the) (?:picture|photo|pic|image)(?! messag)|(?:picture|photo) test",
    "mobile_data": r"(?:mobile|cellular) data(?! issue| problem| usage| sav)"
    r"|data(?= (?:is |back |switch(?:ed)? |turned )?(?:on|off)\b)|(?<=\bon )data",
    "status": r"status bar|signal|bars|top of (?:your|the) (?:screen|phone)|network type"
    r"|(?:have|has|got|getting|see) (?:any |no )?service|service (?:is|has|returns|comes)",
    "phone": r"(?:phone|device|handset)(?!'s| number)|restart|reboot",
}
_TOPIC = re.compile("|".join(rf"\b(?P<{topic}>{words})\b" for topic, words in _WORDS.items()))
# The "on" of "on your phone" is no setting, and neither is the "active" of "the active VPN".
_POLE = re.compile(
    r"\b(?:(?P<on>on(?! (?:your|the|this|that|my|a) (?:phone|device|handset|line|screen|account)\b(?!'s))"
    r"|enabled|(?<!the )(?<!any )(?:active|connected))|off|disabled|inactive|disconnected|out of)\b"
)
_LINKING_WORDS = frozenset(
    """on off back out of from the your any a both and or also as well sure that phone phone's device's s is
    are not turned switched set to enabled disabled active connected disconnected mode switch toggle setting
    settings option feature connection for next following these no neither nor you you're do don't have using
    there there's those""".split()
)

SWITCHES = ("airplane_mode", "mobile_data", "data_roaming", "data_saver", "wifi_calling", "vpn")
CHECKS = {
    "airplane_mode": "check_network_settings",
    "mobile_data": "check_network_settings",
    "data_roaming": "check_network_settings",
    "network_mode": "check_network_settings",
    "network": "check_network_settings",
    "data_saver": "check_data_saver",
    "wifi_calling": "check_wifi_calling",
    "vpn": "check_vpn",
    "apn": "check_apn",
    "permissions": "check_app_permissions",
    "sim": "check_sim",
    "payment": "check_payment_request",
    "speed": "run_speed_test",
    "picture": "send_test_picture",
    "status": "check_status_bar",
}


def topics_in(text: str) -> list[str]:
    topics = list(dict.fromkeys(str(match.lastgroup) for match in _TOPIC.finditer(text)))
    # "The APN settings for MMS" asks for no test.
    if {"apn", "permissions"} & set(topics):
        return [topic for topic in topics if topic not in ("picture", "speed")]
    return topics


def objects_in(text: str) -> list[str]:
    """Return what a verb acts on: in "off the VPN and data saver to speed up mobile data", the first two."""
    objects, start = [], 0
    for match in _TOPIC.finditer(text):
        if not _LINKING_WORDS.issuperset(re.findall(r"[\w']+", text[start : match.start()])):
            break
        objects.append(str(match.lastgroup))
        start = match.end()
    return objects


def last_topic(text: str) -> list[str]:
    """Return what "it" most likely means: the last setting that was named, or else the last thing."""
    for sentence in reversed(re.split(r"(?<=[.!?]) ", text)):
        named = [str(match.lastgroup) for match in _TOPIC.finditer(sentence)]
        settings = [topic for topic in named if topic not in ("speed", "picture", "status", "phone")]
        if found := settings or [topic for topic in named if topic == "phone" and "off" in sentence]:
            return found[-1:]
    return []


def polarity(text: str, topic: str) -> bool | None:
    """Return whether the text has the topic on or off, in "off X and Y" as in "X is on and Y is off"."""
    text = re.sub(r"\bfrom o(?:n|ff)\b", "", text)
    poles = list(_POLE.finditer(text))
    places = [match.start() for match in _TOPIC.finditer(text) if match.lastgroup in SWITCHES]
    place = next((match.start() for match in _TOPIC.finditer(text) if match.lastgroup == topic), 0)
    earlier = [pole for pole in poles if pole.start() < place]
    later = [pole for pole in poles if pole.start() >= place]
    leads = bool(poles and places and poles[0].start() < places[0])
    nearest = earlier[-1:] if leads and earlier else later[:1]
    if not nearest:
        return None
    # A negation reaches as far as the next position: "no VPN is connected and mobile data is on".
    start = max((pole.end() for pole in poles if pole.end() <= nearest[0].start()), default=0)
    negated = bool(NEGATION.search(text[start : nearest[0].start()]))
    return bool(nearest[0]["on"]) != negated
