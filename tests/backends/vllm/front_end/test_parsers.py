"""Our in-process tool parsers against vLLM's real ones, on the same replies."""

import pytest

from qagent_mlflow.agent.parsers import MISTRAL_LIST, PARSERS
from qagent_mlflow.backends.chat.template_date import with_fixed_date
from tests.support.replies import CASES, FIND

pytestmark = pytest.mark.slow

# The marks that each family's tokenizer holds as single tokens.
MARKS = {"mistral": "[TOOL_CALLS][ARGS]", "mistral list": "[TOOL_CALLS]", "llama3_json": "<|python_tag|>"}


@pytest.fixture(scope="module")
def vllm_says(ask_vllm, small_model):
    replies = {
        name: {
            "tokenizer": small_model.name,
            "template": MARKS.get(parser, "<tool_call></tool_call>"),
            "tool": FIND.schema,
            "tool_parser": parser.split()[0],
            "reasoning_parser": None,
            "reply": reply,
        }
        for name, (parser, reply, _) in CASES.items()
    }
    template = with_fixed_date("{{ strftime_now('%d %B %Y') }}: {{ messages[0].content }}")
    return ask_vllm(
        replies=replies, templates={"dated": {"tokenizer": small_model.name, "template": template}}
    )


@pytest.mark.parametrize("name", CASES)
def test_we_read_the_same_calls_as_vllm(vllm_says, name):
    parser, reply, _ = CASES[name]
    _, calls = PARSERS.get(parser, MISTRAL_LIST).parse(reply, [FIND])
    assert vllm_says["replies"][name].get("calls") == [[call.name, call.arguments] for call in calls], reply


def test_vllm_renders_the_fixed_date(vllm_says):
    assert vllm_says["templates"]["dated"] == "01 July 2025: Hi"
