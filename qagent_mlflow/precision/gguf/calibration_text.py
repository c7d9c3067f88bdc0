"""Writes calibration samples as the one text that llama-imatrix reads. A GGUF file needs no transformers."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from qagent_mlflow.errors import InputError

_GENERATION_TAG = re.compile(r"\{%-? *(end)?generation *-?%\}")


def calibration_text(samples: Sequence[Mapping[str, Any]], template: str | None) -> str:
    """Join the samples, with each conversation written in the model's own chat template."""

    def refuse(message: str) -> NoReturn:
        raise TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, indent=None, **_: json.dumps(
        value, ensure_ascii=False, indent=indent
    )
    jinja.globals |= {
        "raise_exception": refuse,
        "strftime_now": lambda _: "",
        "bos_token": "",
        "eos_token": "",
    }
    plain = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    try:
        # Only transformers knows the tags that mark the assistant's tokens for training.
        compiled = jinja.from_string(_GENERATION_TAG.sub("", template or plain))
        return "\n\n".join(
            compiled.render(sample) if "messages" in sample else sample["text"] for sample in samples
        )
    # A template is a program, and can fail in any way.
    except Exception as error:
        raise InputError(
            f"The model's chat template refuses the calibration text: {error}. "
            "Change its messages, or give them as text."
        ) from None
