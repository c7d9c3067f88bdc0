"""Miniature chat templates with the marks of each model family, and a reply in each one's format."""

from dataclasses import dataclass

TOOLS = "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
TURNS = "{% for message in messages %}{{ message.content }}{% endfor %}assistant:"
STRIPS_THINKING = "{# <think> is dropped from the history, up to </think> #}"
THINKS = "<think>\n"
THINKS_UNLESS_OFF = "{% if enable_thinking is false %}<think></think>{% endif %}"
THINKS_IF_ON = "{% if enable_thinking %}<think>{% else %}<think></think>{% endif %}"

JSON = '{"name": "find", "arguments": {"city": "Oslo"}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
XML = "<tool_call>\n<function=find>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>"
GLM = "<tool_call>find\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>"
LLAMA = '{"name": "find", "parameters": {"city": "Oslo"}}'
THOUGHT = "<think>Hmm.</think>"


def _deepseek(body):
    text = f"<|tool_calls_begin|><|tool_call_begin|>{body}<|tool_call_end|><|tool_calls_end|>"
    return text.replace("|", "\uff5c").replace("_", "\u2581")


@dataclass(frozen=True)
class Family:
    model_type: str
    tool_parser: str
    reasoning_parser: str | None = None
    # How find(city="Oslo") is written. None for a model that has no template.
    call: str | None = None
    # What comes before the call when the model thinks "Hmm."
    thought: str = ""
    ending: str = ""
    marks: str = ""

    @property
    def template(self):
        return self.call and f"{{# {self.call} {self.thought} {self.marks} #}}{TOOLS}{TURNS}{self.ending}"


FAMILIES = {
    "Qwen2.5": Family("qwen2", "hermes", None, HERMES),
    "QwQ": Family("qwen2", "hermes", "deepseek_r1", HERMES, "Hmm.</think>", THINKS),
    "Qwen3": Family("qwen3", "hermes", "qwen3", HERMES, THOUGHT, THINKS_UNLESS_OFF),
    "Qwen3-Instruct": Family("qwen3_moe", "hermes", None, HERMES, ending=STRIPS_THINKING),
    "Qwen3-Thinking": Family("qwen3_moe", "hermes", "deepseek_r1", HERMES, "Hmm.</think>", THINKS),
    "Qwen3-Coder": Family("qwen3_moe", "qwen3_xml", None, XML, marks="name, arguments"),
    "Qwen3.5": Family("qwen3_5", "qwen3_xml", "qwen3", XML, "Hmm.</think>", THINKS_IF_ON),
    "Hermes on Llama": Family("llama", "hermes", None, HERMES, marks='<|start_header_id|> "parameters"'),
    "Llama 3": Family("llama", "llama3_json", None, LLAMA, marks="<|start_header_id|> <|python_tag|>"),
    "Llama 4 JSON": Family("llama4", "llama4_json", None, LLAMA, marks="<|header_start|> respond with JSON"),
    "Llama 4": Family("llama4", "llama4_pythonic", None, '[find(city="Oslo")]', marks="<|header_start|>"),
    "Mistral": Family("mistral", "mistral", None, f"[TOOL_CALLS] [{JSON}]"),
    "Magistral": Family(
        "mistral3", "mistral", "mistral", '[TOOL_CALLS]find[ARGS]{"city": "Oslo"}', "[THINK]Hmm.[/THINK]"
    ),
    "Devstral": Family("mistral", "mistral"),
    "gpt-oss": Family("gpt_oss", "openai", "openai_gptoss"),
    "GLM-4.5": Family("glm4_moe", "glm45", "glm45", GLM, THOUGHT, THINKS_UNLESS_OFF),
    "GLM-4.7": Family(
        "glm4_moe_lite",
        "glm47",
        "glm45",
        GLM.replace("\n", ""),
        "Hmm.</think>",
        "{{ '</think>' if enable_thinking is false else '<think>' }}",
        "<tool_call>{function-name}<arg_key>",
    ),
    "DeepSeek-R1": Family(
        "deepseek_v3",
        "deepseek_v3",
        "deepseek_r1",
        _deepseek('function<|tool_sep|>find\n```json\n{"city": "Oslo"}\n```'),
        "Hmm.</think>",
        THINKS,
    ),
    "DeepSeek-V3.1": Family(
        "deepseek_v3",
        "deepseek_v31",
        "deepseek_v3",
        _deepseek('find<|tool_sep|>{"city": "Oslo"}'),
        "Hmm.</think>",
        "{{ '<think>' if thinking else '</think>' }}",
    ),
    "DeepSeek-V3.2": Family("deepseek_v32", "deepseek_v32", "deepseek_v3"),
    "DeepSeek-V4": Family("deepseek_v4", "deepseek_v4", "deepseek_v4"),
    "DeepSeek-V4.1": Family("deepseek_v41", "deepseek_v41", "deepseek_v41"),
    "Granite 3.2": Family(
        "granite",
        "granite",
        "granite",
        f"<|tool_call|>[{JSON}]",
        "Here is my thought process:Hmm.Here is my response:",
    ),
    "Granite 4": Family("granitemoehybrid", "granite4", None, HERMES),
    "Granite 4.2": Family(
        "granite", "granite_toolcall_parser", "granite_thinking_parser", XML, THOUGHT, THINKS_UNLESS_OFF
    ),
    "Phi-4-mini": Family("phi3", "phi4_mini_json", None, f"functools[{JSON}]"),
    "FunctionGemma": Family(
        "gemma3_text",
        "functiongemma",
        None,
        "<start_function_call>call:find{city:<escape>Oslo<escape>}<end_function_call>",
    ),
    "Gemma 4": Family(
        "gemma4",
        "gemma4",
        "gemma4",
        '<|tool_call>call:find{city:<|"|>Oslo<|"|>}<tool_call|>',
        "<|channel>thought\nHmm.<channel|>",
    ),
    "Kimi K2": Family(
        "kimi_k2",
        "kimi_k2",
        "kimi_k2",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.find:0<|tool_call_argument_begin|>"
        '{"city": "Oslo"}<|tool_call_end|><|tool_calls_section_end|>',
        THOUGHT,
    ),
    "MiniMax-M2": Family(
        "minimax_m2",
        "minimax_m2",
        "minimax_m2",
        '<minimax:tool_call><invoke name="find"><parameter name="city">Oslo</parameter></invoke>'
        "</minimax:tool_call>",
        "Hmm.</think>",
        THINKS,
    ),
    "Nemotron 3": Family("nemotron_h", "qwen3_xml", "nemotron_v3", XML, THOUGHT, THINKS_UNLESS_OFF),
    "Olmo 3": Family(
        "olmo3", "olmo3", "olmo3", '<function_calls>find(city="Oslo")</function_calls>', THOUGHT, THINKS
    ),
    "Hunyuan": Family(
        "hunyuan_v1_moe",
        "hunyuan_a13b",
        "hunyuan_a13b",
        f"<answer>\n<tool_calls>[{JSON}]</tool_calls>\n</answer>",
        "<think>\nHmm.\n</think>\n",
        THINKS_UNLESS_OFF,
    ),
    "Seed-OSS": Family(
        "seed_oss",
        "seed_oss",
        "seed_oss",
        XML.replace("tool_call", "seed:tool_call"),
        "<seed:think>Hmm.</seed:think>",
    ),
}
