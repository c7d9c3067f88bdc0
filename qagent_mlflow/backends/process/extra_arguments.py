"""The arguments that a user adds to a server's command line, which are stored with the run."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import MASK, redact


def storable_args(
    arguments: Sequence[str], option: str, takes_file: Callable[[str], bool]
) -> tuple[str, ...]:
    """Refuse arguments that hold a secret, and make the paths among them absolute.

    `option` names them in messages. `takes_file` says whether a flag's value is a file however it looks.
    """
    for given, masked in zip(arguments, masked_args(arguments), strict=True):
        if given != masked:
            raise InputError(
                f"{option} holds a secret ({masked}), which would be stored with the run. "
                "Give it to the server in an environment variable."
            )

    def absolute_if_file(previous: str, argument: str) -> str:
        flag, joined, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
        looks_like_one = re.search("[./]", value) or takes_file(flag or previous)
        if not looks_like_one or not os.path.exists(value):  # noqa: PTH110
            return argument
        return f"{flag}{joined}{Path(value).absolute()}"

    return tuple(map(absolute_if_file, ["", *arguments], arguments))


def masked_args(arguments: Sequence[str]) -> list[str]:
    """Mask the secrets in arguments. A JSON value can hold one under any name, such as a storage login."""
    # A tokenizer's bos_token, eos_token and pad_token are none.
    secret = r"[\w-]*(?:secret|password|access[-_]key|(?<!\b(?:bos|eos|pad))[-_]token\b)[\w-]*"
    masked = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if re.fullmatch(rf"--.*\.{secret}", previous, re.IGNORECASE):
            argument = MASK
        argument = re.sub(rf'(?i)("{secret}"\s*:\s*")[^"]+', rf"\1{MASK}", argument)
        masked.append(redact(re.sub(rf"(?i)^(--[^=]*\.{secret}=).+", rf"\1{MASK}", argument)))
    return masked
