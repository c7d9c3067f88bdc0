import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qagent_mlflow.agent.formats import Native, Prompted, tagged_text
from qagent_mlflow.envs.shop.suite import ShopSuite
from qagent_mlflow.episode import Episode, Message
from tests.support.episodes import episode

CALL = '{"name": "find_order", "arguments": {"item": "x"}}'
FORMATS = [Native(ShopSuite.briefing), Prompted(ShopSuite.briefing)]
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read(form, text):
    return form.read(Message(role="assistant", content=text))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"Sure:\n```json\n{CALL}\n```",
        f"```xml\n<tools>\n{CALL}\n</tools>\n```",
        f"{CALL}</tool_call>",
        CALL.replace('"', "'"),
        CALL.replace("arguments", "parameters"),
        f"[TOOL_CALLS][{CALL}]",
        "<function=find_order><parameter=item>x</parameter></function>",
        '[find_order(item="x")]',
        'Let me look.\nfind_order(item="x")\nOne moment.',
        '```python\nfind_order(\n    item="x",\n)\n```',
        '{"function": "find_order", "arguments": {}}',
        '{"name": "find_order", "item": "x"}',
        '<tool_call>{"name": "find_order", "arguments": {"item": "x"}</tool_call>',
        "<tool_call>[]</tool_call>",
        "<tool_call>",
    ],
)
def test_an_attempt_that_does_not_parse_is_one_malformed_call(form, text):
    assert [call.error for call in read(form, text)] == ["malformed_call"]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    "text",
    [
        "I used find_order(customer) to look it up.",
        'Your details: {"name": "Ann", "city": "Rome"}',
        f"```python\nrequest = {CALL}\nprint(request)\n```",
        "print(3)",
        "I have this tool: {'name': 'find_order', 'description': 'Look up an order.'}",
        "find_order(customer) gave me the id.",
        "```python\ndef find_order(): ...\nfind_order()\n```",
    ],
)
def test_prose_and_programs_hold_no_call(form, text):
    assert read(form, text) == []


def test_a_bad_prompted_call_does_not_discard_its_neighbours():
    calls = read(FORMATS[1], f"<tool_call>{CALL}</tool_call><tool_call>?<tool_call>\n{CALL}\n")
    assert [call.error for call in calls] == [None, "malformed_call", None]


@quick
@given(st.dictionaries(st.text(), st.text() | st.integers(-(2**63), 2**63) | st.lists(st.booleans())))
def test_any_arguments_survive_the_prompted_format(arguments):
    [call] = read(FORMATS[1], tagged_text("tool", arguments))
    assert json.dumps(call.arguments) == json.dumps(arguments)


PIECES = [
    "<tool_call>",
    "</tool_call>",
    CALL,
    '{"name": "a", "arguments": ',
    "}",
    "[",
    '"\\ud800"',
    "1e999",
    "```py",
]


@quick
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10).map("".join))
def test_whatever_a_model_writes_can_be_stored_and_read_back(text):
    stored = episode(messages=[Message(role="assistant", content=text, calls=read(FORMATS[1], text))])
    assert Episode.model_validate_json(stored.to_json()) == stored
