"""Keeps keys and tokens out of messages, logs and artifacts."""

import os
import re
from collections.abc import Iterable

MASK = "[redacted]"

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Shorter values are placeholders such as EMPTY, and masking them would garble ordinary text.
_SHORTEST_SECRET = 8
_LONGER_PLACEHOLDERS = {"anything", "placeholder", "something", "whatever"}
_SECRET_AFTER = re.compile(
    r"""(?ix)
    # A label may end a longer name, such as OPENAI_API_KEY. Two colons are part of a test's id.
    ( (?: api[-_]?key | secret[-_](?:access[-_])?key | (?:hf|access|auth)[-_]token | password )
      ["']? \s* (?: = | :(?!:) ) \s* \[? ["']?
    | --(?: api[-_]key | hf[-_]token ) \s+
    | \b Bearer \s+
    | [?&] (?: key | token ) =
    )
    # What is masked already stays, and so does a shell's reference to a secret, such as $OPENAI_API_KEY.
    (?! \[? redacted\] | \$ \{? (?-i: [A-Z_]* (?: KEY | TOKEN | SECRET | PASSWORD ) ) \b )
    [^\s"',&\]]+
    """
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")


def redact(text: str, *secrets: str | None) -> str:
    """Mask the given secrets, those in the environment, and anything labelled as a key."""
    known = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    text = mask(text, known.union(filter(None, secrets)))
    return _URL_LOGIN.sub(f"{MASK}@", _SECRET_AFTER.sub(rf"\1{MASK}", text))


def mask(text: str, secrets: Iterable[str]) -> str:
    """Mask exactly these secrets. This suits a model's reply, in which `password = ...` is just code."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and secret not in _LONGER_PLACEHOLDERS:
            text = text.replace(secret, MASK)
    return text


def without_login(url: str) -> str:
    """Remove the login from a URL, so that it is safe to show and still works as a link."""
    return redact(_URL_LOGIN.sub("", url))


def one_line(error: BaseException) -> str:
    """Return a library's error as a short phrase that is safe to put in a message."""
    return redact(" ".join(str(error).split()))[:500].rstrip(".") or type(error).__name__


def reason_of(error: BaseException) -> str:
    """Return what a run stores of the error that ended it."""
    return redact(str(error))[:4000] or type(error).__name__
