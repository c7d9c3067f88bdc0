"""Chooses which of vLLM's parsers read a model's tool calls and reasoning.

The chat template decides before the model type does: fine-tunes keep the type and change the format.
"""

import re
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

from qagent_mlflow.errors import InputError

# vLLM builds these models' prompts in code, with no template: (tool parser, reasoning parser).
BUILT_IN = {
    "gpt_oss": ("openai", "openai_gptoss"),
    "deepseek_v32": ("deepseek_v32", "deepseek_v3"),
    "deepseek_v4": ("deepseek_v4", "deepseek_v4"),
    "deepseek_v41": ("deepseek_v41", "deepseek_v41"),
}
MISTRAL_TYPES = ("mistral", "mistral3", "mixtral", "ministral", "ministral3")
# (parser, prefix of the model type, marks that are all in the template). The first match wins.
# DeepSeek's marks hold full-width bars, written here as escapes.
TOOL_RULES = (
    ("seed_oss", "", ("<seed:tool_call>",)),
    ("minimax_m2", "", ("<minimax:tool_call>",)),
    ("kimi_k2", "", ("<|tool_calls_section_begin|>",)),
    ("deepseek_v3", "", ("<\uff5ctool\u2581sep\uff5c>", "```json")),
    ("deepseek_v31", "", ("<\uff5ctool\u2581sep\uff5c>",)),
    ("mistral", "", ("[TOOL_CALLS]",)),
    ("gemma4", "", ("<|tool_call>",)),
    ("functiongemma", "", ("<start_function_call>",)),
    ("glm47", "glm", ("<tool_call>{function-name}<arg_key>",)),
    ("glm45", "glm", ("<arg_key>",)),
    ("granite_toolcall_parser", "granite", ("<tool_call>", "<function=")),
    ("granite4", "granite", ("<tool_call>",)),
    ("granite4", "", ("<|start_of_role|>", "<tool_call>")),
    ("granite", "granite", ("<|tool_call|>",)),
    ("hunyuan_a13b", "hunyuan", ("<tool_calls>",)),
    ("olmo3", "olmo", ("<function_calls>",)),
    ("phi4_mini_json", "phi", ("functools",)),
    ("qwen3_xml", "", ("<tool_call>", "<function=", "<parameter=")),
    # Other families borrow this tag for a body that is not JSON.
    ("hermes", "", ("<tool_call>", '"name":', '"arguments":')),
    ("llama4_json", "", ("<|header_start|>", "respond with JSON")),
    ("llama4_pythonic", "", ("<|header_start|>",)),
    ("llama3_json", "", ("<|start_header_id|>", '"parameters"')),
)
REASONING_RULES = (
    ("seed_oss", "", ("<seed:think>",)),
    ("mistral", "", ("[THINK]",)),
    ("gemma4", "", ("<|channel>",)),
    # Kimi opens the block by itself, and only its thinking models' templates have the tag.
    ("kimi_k2", "kimi", ("<think>",)),
    ("granite", "granite", ("Here is my thought process",)),
)
# For templates that can open a <think> block, by prefix of the model type.
THINK_PARSERS = {
    "qwen3": "qwen3",
    "glm": "glm45",
    "granite": "granite_thinking_parser",
    "hunyuan": "hunyuan_a13b",
    "minimax_m2": "minimax_m2",
    "nemotron_h": "nemotron_v3",
    "olmo": "olmo3",
}
_PROBE = "qagent_probe"


def tool_parser(name: str, model_type: str, template: str | None) -> str:
    if model_type in BUILT_IN:
        return BUILT_IN[model_type][0]
    if template is None and model_type in MISTRAL_TYPES:
        return "mistral"
    if template is None or not shows_tools(template):
        raise InputError(
            f"The chat template of {name} does not show tools to the model, so it cannot call them natively. "
            "Pass --tool-format prompted, or put a --chat-template that does in vllm.args "
            "(with vllm.tool_parser, if its format is unusual)."
        )
    parser = match_tool_parser(model_type, template)
    if parser is None:
        raise InputError(
            f"Cannot tell which of vLLM's parsers reads the tool calls of {name} (type {model_type!r}). "
            "Set vllm.tool_parser to the one that its model card names, or pass --tool-format prompted."
        )
    return parser


def match_tool_parser(model_type: str, template: str) -> str | None:
    """Return vLLM's name for the parser that reads the calls this template teaches, if we know it."""
    return _first_match(TOOL_RULES, model_type, template)


def reasoning_parser(model_type: str, template: str | None) -> str | None:
    if model_type in BUILT_IN:
        return BUILT_IN[model_type][1]
    if template is None:
        return None
    if parser := _first_match(REASONING_RULES, model_type, template):
        return parser
    # Many templates strip <think> from the history of a model that never thinks. A parser would take
    # that model's whole answer for reasoning, so the tag alone proves nothing.
    ending = _ending(template)
    switched = _ending(template, enable_thinking=True, thinking=True)
    switchable = switched != _ending(template, enable_thinking=False, thinking=False)
    if "<think>" not in template or not (switchable or ending.endswith("<think>")):
        return None
    if switchable and model_type.startswith("deepseek"):
        return "deepseek_v3"
    family = (parser for prefix, parser in THINK_PARSERS.items() if model_type.startswith(prefix))
    if model_type.startswith("qwen") and not switchable:
        # Qwen3's parser obeys the thinking switch, which these templates ignore.
        return "deepseek_r1"
    return next(family, "qwen3" if switchable else "deepseek_r1")


def thinks_only_when_asked(template: str | None) -> bool:
    """Return whether the template leaves thinking off by default.

    vLLM's reasoning parsers assume the opposite unless they are told, and then return empty answers.
    """
    if template is None or "enable_thinking" not in template:
        return False
    unasked = _ending(template)
    return unasked == _ending(template, enable_thinking=False) != _ending(template, enable_thinking=True)


def _first_match(
    rules: tuple[tuple[str, str, tuple[str, ...]], ...], model_type: str, template: str
) -> str | None:
    # Quotes are escaped in some templates and bare in others.
    text = template.replace('\\"', '"')
    for parser, prefix, marks in rules:
        if model_type.startswith(prefix) and all(mark in text for mark in marks):
            return parser
    return None


def shows_tools(template: str) -> bool:
    parameters = {"type": "object", "properties": {}, "required": []}
    tool = {"type": "function", "function": {"name": _PROBE, "description": "", "parameters": parameters}}
    prompt = _render(template, tools=[tool])
    return "tools" in template if prompt is None else _PROBE in prompt


def _ending(template: str, **switches: bool) -> str:
    """Return the prompt from the user's message on."""
    return (_render(template, **switches) or "").rpartition(_PROBE.upper())[2].rstrip()


def _render(template: str, **variables: Any) -> str | None:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, *_, **__: str(value)
    try:
        return environment.from_string(re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", template)).render(
            messages=[{"role": "user", "content": _PROBE.upper()}],
            add_generation_prompt=True,
            bos_token="",
            eos_token="",
            strftime_now=str,
            **variables,
        )
    except Exception:
        # A template is a stranger's program and can raise anything. vLLM will report a broken one.
        return None
