"""Reads a reward however it is spelled, and tells an outage from a failure."""

import math
import re

from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.outcomes.episodes import excerpt

_WORDS: dict[str, float | None] = {
    **dict.fromkeys("true yes pass passed success".split(), 1),
    **dict.fromkeys("false no fail failed failure".split(), 0),
    **dict.fromkeys(["", *r"none null na n/a #n/a \n skip skipped error".split()]),
}

# How the common clients in Python, JavaScript and Java say that a server was away or refused the key.
# A timeout and a status of 500 are left out, since a model that rambles or garbles a call causes those too.
# Only a model's client writes "Error code", and its 403 and 404 mean a wrong key, URL or model name.
_OUTAGE = re.compile(
    r"""(?x)
      Connect(ion)?(Refused|Reset|Closed)?(Error|Exception|Timeout)
    | (RateLimit|Authentication|ServiceUnavailable|Overloaded|BadGateway)(Error|Exception)
    | [Cc]onnection\ (error|refused) | Cannot\ connect\ to | fetch\ failed
    | ECONNREFUSED | ECONNRESET | ENOTFOUND
    | ([Ee]rror|code):?\ '?(401|429|502|503|529)\b | Error\ code:\ 40[34]\b
    """
)
_ASSERTION = re.compile(r"assert|expect\(", re.IGNORECASE)


def read_reward(value: object, where: str) -> float | None:
    """Return a reward from 0 to 1, or None if the value says that there is none."""
    text = str(value).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(
            f"{_stated(value, where)}, which is not a number. Write a number from 0 to 1, where 1 is solved, "
            "or leave it empty if the task was not scored."
        ) from None
    if math.isnan(number):
        return None
    # A sum of weights can miss 1 by a rounding error.
    if not 0 <= round(number, 6) <= 1:
        raise InputError(
            f"{_stated(value, where)}. A reward is a number from 0 to 1, where 1 is solved. Scale the scores "
            "to that range."
        )
    return round(number, 6)


def _stated(value: object, where: str) -> str:
    return f"{where} has the reward {excerpt(str(value))[:40]!r}"


def is_outage(error: str) -> bool:
    """Return whether an error says that a server could not be used. An assertion may only quote one."""
    line = first_line(error)
    return bool(_OUTAGE.search(line)) and not _ASSERTION.search(line)


def first_line(text: str) -> str:
    return text.lstrip().partition("\n")[0][:4000]
