"""Reads native tool calls from a model's text, for the back ends that have no server to do it.

Each parser accepts what vLLM's parser for the same model family accepts, and no more, so that a reply means
the same call on every back end. `make test-slow` compares them with vLLM's own. Text that a parser rejects
stays in the reply, where the agent loop counts it as a malformed call.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from qagent_mlflow.agent.parsers import choice, families
from qagent_mlflow.agent.parsers.families import ParsedReply
from qagent_mlflow.agent.protocols import Tool


@dataclass(frozen=True)
class ToolParser:
    # The name that the manifest records.
    name: str
    parse: Callable[[str, Sequence[Tool]], ParsedReply]


# The keys are the values of vLLM's --tool-call-parser.
PARSERS = {
    "hermes": ToolParser("hermes", families.hermes),
    "granite4": ToolParser("granite4", families.granite4),
    "qwen3_xml": ToolParser("qwen_xml", families.qwen_xml),
    "granite_toolcall_parser": ToolParser("qwen_xml", families.qwen_xml),
    "mistral": ToolParser("mistral", families.mistral),
    "llama3_json": ToolParser("llama_json", families.llama_json),
}
# vLLM's `mistral` parser reads this older format when the tokenizer has no [ARGS] token.
MISTRAL_LIST = ToolParser("mistral", families.mistral_list)


def in_process_parser(model_type: str, template: str, vocabulary: Container[str]) -> ToolParser | None:
    """Return our equivalent of the parser that the vllm back end would choose, or None if we have none."""
    name = choice.match_tool_parser(model_type, template)
    if name is None and "<tool_call>" in template and "<arg_key>" not in template:
        # Some templates use the tag without spelling out what goes inside it.
        name = "qwen3_xml" if "<function=" in template else "hermes"
    if name == "mistral" and "[ARGS]" not in vocabulary and "[ARGS]" not in template:
        return MISTRAL_LIST
    return PARSERS.get(name or "")
