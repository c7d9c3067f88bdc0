"""The in-process tool parsers. tests/backends/vllm/front_end puts the same replies to vLLM's own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qagent_mlflow.agent.formats import Native
from qagent_mlflow.agent.parsers import MISTRAL_LIST, PARSERS, in_process_parser
from qagent_mlflow.agent.protocols import Briefing
from qagent_mlflow.episode import Message
from tests.support.replies import CASES, FIND

ALL = PARSERS | {"mistral list": MISTRAL_LIST}


@pytest.mark.parametrize("name", CASES)
def test_a_reply_gives_the_calls_that_vllm_reads(name):
    parser, reply, expected = CASES[name]
    content, calls = ALL[parser].parse(reply, [FIND])
    assert [[call.name, call.arguments] for call in calls] == expected
    counted = Native(Briefing("", (FIND,))).read(Message(role="assistant", content=content, calls=calls))
    if expected or reply == "Hello.":
        assert counted == calls
    else:
        assert {call.error for call in counted} == {"malformed_call"}


@pytest.mark.parametrize(
    ("model_type", "template", "vocabulary", "expected"),
    [
        ("granitemoehybrid", "<tool_call>", [], "granite4"),
        ("", "<|start_of_role|><tool_call>", [], "granite4"),
        ("granite", "<tool_call><function=", [], "granite_toolcall_parser"),
        ("qwen2", '<tool_call>{"name": , "arguments": ', [], "hermes"),
        ("mistral", "[TOOL_CALLS]", ["[ARGS]"], "mistral"),
        ("mistral", "[TOOL_CALLS]", [], "mistral list"),
        ("llama", '<|start_header_id|> "parameters"', [], "llama3_json"),
        ("glm4", "<tool_call><arg_key>", [], None),
    ],
)
def test_the_parser_is_the_one_that_the_vllm_back_end_would_use(model_type, template, vocabulary, expected):
    assert in_process_parser(model_type, template, vocabulary) is ALL.get(expected)


PIECES = [
    *("<tool_call>", "</tool_call>", "<function=find>", "<parameter=rooms>", "</parameter>", "[TOOL_CALLS]"),
    *("[ARGS]", '{"name": "find", "arguments": ', '{"name": "\\ud800", "arguments": ', '{"nights": '),
    *("{", "}", "[", "]", ";", "NaN", "1e999", '"\\ud800"', "null", "9" * 30, "[" * 2000),
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_whatever_the_model_writes_can_be_stored(reply):
    for parser in ALL.values():
        content, calls = parser.parse(reply, [FIND])
        message = Message(role="assistant", content=content, calls=calls)
        assert len(Message.model_validate_json(message.model_dump_json()).calls) == len(calls)
