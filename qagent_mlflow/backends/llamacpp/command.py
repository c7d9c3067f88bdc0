"""The `llama-server` command line for one arm. Nothing here starts a process."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.parsers.choice import shows_tools
from qagent_mlflow.backends.chat.reasoning import tags_in
from qagent_mlflow.backends.chat.template_date import TEMPLATE_DATE, with_fixed_date
from qagent_mlflow.backends.chat.template_files import read_template, saved_template
from qagent_mlflow.backends.context_length import checked_context_length, default_context_length
from qagent_mlflow.backends.llamacpp.arguments import read_extra
from qagent_mlflow.backends.process.managed_server import HOST
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.gguf.names import FLOAT_TYPES
from qagent_mlflow.precision.kv_cache import cache_type_name

# The bits that one value of the KV cache takes in each of llama.cpp's types, scales included.
CACHE_BITS = {
    "f32": 32,
    "f16": 16,
    "bf16": 16,
    "q8_0": 8.5,
    "q5_1": 6,
    "q5_0": 5.5,
    "q4_1": 5,
    "q4_0": 4.5,
    "iq4_nl": 4.5,
}
# A quantized cache stores each head in blocks of this many values.
_BLOCK = 32
# The samplers whose settings every request sends, in llama.cpp's usual order.
_SAMPLERS = "penalties;top_k;top_p;min_p;temperature"
# llama.cpp gives a template today's date in these two variables as well.
_DATE_VARIABLES = {"date_string": "%d %b %Y", "datetime": "%b %d %Y"}


@dataclass(frozen=True)
class ServePlan:
    # What follows the model's file and the address on the command line, apart from the slots.
    arguments: tuple[str, ...]
    # The tokens that each slot holds.
    context_length: int
    # The fields of the manifest's Engine that follow from the command line.
    engine_facts: dict[str, Any]

    def command(self, model: Path | str, name: str, slots: int, port: int) -> list[str]:
        """Return what follows the program's name."""
        address = ["--host", HOST, "--port", str(port), "--alias", name]
        # llama-server divides its context among its slots.
        capacity = [
            "--parallel",
            str(slots),
            "--ctx-size",
            str(slots * self.context_length),
            "--no-kv-unified",
        ]
        return ["--model", str(model), *address, *capacity, *self.arguments]


def serve_plan(checkpoint: Checkpoint, settings: ArmSettings) -> ServePlan:
    """Plan the command line. Raises InputError for whatever can be known to fail before the server starts."""
    extra, template = read_extra(settings.llamacpp.args), served_template(checkpoint, settings)
    if not template:
        raise InputError(
            f"{checkpoint.name} has no chat template, so llama-server would guess one. Use an "
            "instruction-tuned model, or put --chat-template-file in llamacpp.args."
        )
    keys, values = cache_types(settings)
    _check_heads_fit_blocks(checkpoint, keys, values)
    ours = {
        "--cache-type-k": keys,
        "--cache-type-v": values,
        # As many layers as fit go to the GPU, if the build has one.
        "--n-gpu-layers": "auto",
        # A GGUF file can hold sampling defaults that no request overrides.
        "--samplers": _SAMPLERS,
        "--repeat-penalty": "1",
        "--mirostat": "0",
    }
    arguments = ["--jinja", "--no-context-shift", "--metrics", "--no-webui", "--offline"]
    arguments += [part for flag, value in ours.items() if flag not in extra for part in (flag, value)]
    arguments += settings.llamacpp.args
    if (dated := _with_fixed_dates(template)) != template or "--chat-template-file" in extra:
        # It comes last, so that it also replaces a template that the user gave.
        arguments += ["--chat-template-file", str(saved_template(dated))]
    native = settings.tool_format != "prompted" and shows_tools(template)
    reasons = bool(tags_in(template))
    facts = {
        "kv_cache_dtype": cache_type_name(keys) if keys == values else f"{keys} keys, {values} values",
        "context_length": context_length(checkpoint, settings),
        "chat_template_hash": content_hash(template),
        "template_date": TEMPLATE_DATE.date().isoformat() if dated != template else None,
        "tool_format": "native" if native else "prompted",
        # llama-server derives its parsers from the template.
        "tool_parser": "llama.cpp" if native else None,
        "reasoning_parser": extra.get("--reasoning-format", "llama.cpp" if reasons else None),
        "settings": {"args": shlex.join(settings.llamacpp.args)} | _template_variables(extra),
    }
    if reasons:
        # Otherwise the handshake decides, since llama.cpp knows more ways to mark reasoning.
        facts["reasons"] = True
    return ServePlan(tuple(arguments), context_length(checkpoint, settings), facts)


def served_template(checkpoint: Checkpoint, settings: ArmSettings) -> str | None:
    given = read_extra(settings.llamacpp.args).get("--chat-template-file")
    return read_template(given) if given else checkpoint.chat_template


def context_length(checkpoint: Checkpoint, settings: ArmSettings) -> int:
    """Return each slot's context. llama-server would cap one that is too long without failing."""
    wanted = settings.context_length or default_context_length(checkpoint, settings.max_tokens)
    return checked_context_length(checkpoint, wanted)


def cache_types(settings: ArmSettings) -> tuple[str, str]:
    """Return the types of the KV cache's keys and of its values, in llama.cpp's spelling."""
    extra, name = read_extra(settings.llamacpp.args), cache_type_name(settings.kv_cache or "float16")
    asked = FLOAT_TYPES.get(name, name)
    keys, values = (extra.get(f"--cache-type-{part}", asked) for part in "kv")
    if unknown := {asked, keys, values} - CACHE_BITS.keys():
        raise InputError(
            f"llama.cpp has no KV cache of the type {min(unknown)}. Choose one of {', '.join(CACHE_BITS)}, "
            "or another back end."
        )
    if settings.kv_cache and (keys, values) != (asked, asked):
        raise InputError(
            f"The KV cache is {asked}, but llamacpp.args set another type. Remove one of the two."
        )
    return keys, values


def _check_heads_fit_blocks(checkpoint: Checkpoint, *types: str) -> None:
    quantized = [kind for kind in types if kind not in FLOAT_TYPES.values()]
    if quantized and checkpoint.gguf and (width := checkpoint.gguf.head_width) % _BLOCK:
        raise InputError(
            f"llama.cpp cannot keep a {quantized[0]} KV cache for {checkpoint.name}, whose attention heads "
            f"are {width} wide and not a multiple of {_BLOCK}. Leave its KV cache at 16 bits."
        )


def _with_fixed_dates(template: str) -> str:
    assignments = [
        f"{{% set {name} = '{TEMPLATE_DATE.strftime(form)}' %}}"
        for name, form in _DATE_VARIABLES.items()
        if re.search(rf"\{{[{{%][^}}]*\b{name}\b", template)
    ]
    return "".join(assignments) + with_fixed_date(template)


def _template_variables(extra: Mapping[str, str]) -> dict[str, str]:
    given = extra.get("--chat-template-kwargs")
    return {"chat_template_kwargs": given} if given else {}
