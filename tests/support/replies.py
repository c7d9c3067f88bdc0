"""Replies in each family's tool-call format, sound and damaged, with the calls that vLLM reads from them."""

import json

from qagent_mlflow.agent.protocols import Tool

FIND = Tool(
    "find",
    "Find a hotel.",
    {
        "type": "object",
        "properties": {
            "city": {"type": "string"},
            "nights": {"type": "integer"},
            "price": {"type": "number"},
            "pool": {"type": "boolean"},
            "floor": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "rooms": {"type": "array", "items": {"type": "integer"}},
            "stars": {"enum": [3, 4, 5]},
        },
    },
)
OSLO, LIMA = ["find", {"city": "Oslo"}], ["find", {"city": "Lima"}]
# A call that the parser returned, but whose arguments are not JSON.
BROKEN = ["find", None]
LOOSE = {
    "city": 7,
    "nights": "2",
    "price": "9.0",
    "pool": "True",
    "floor": "null",
    "rooms": "[1]",
    "stars": "4",
}
TYPED = {"city": "7", "nights": 2, "price": 9, "pool": True, "floor": None, "rooms": [1], "stars": 4}


def body(arguments, key="arguments"):
    return json.dumps({"name": "find", key: arguments})


def tag(text):
    return f"<tool_call>\n{text}\n</tool_call>"


def xml(arguments):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<function=find>\n{parameters}</function>"


A, B = body(OSLO[1]), body(LIMA[1])
AS_STRING = body(json.dumps(OSLO[1]))
_TAGGED = [
    (tag(A), [OSLO]),
    (f"Looking.\n{tag(A)}\n{tag(B)}\nDone.", [OSLO, LIMA]),
    (tag(body(LOOSE)), [["find", LOOSE]]),
    (tag(A) + tag(B[:-3]), []),
    (tag('{"name": "find"}'), []),
    (tag(body(OSLO[1], "parameters")), []),
    (tag(A.replace('"', "'")), []),
    (tag(f"[{A}]"), []),
    (tag(f"{A}\n{B}"), []),
    (tag(body({"city": "</tool_call>"})), []),
    (tag('{"name": 5, "arguments": {}}'), []),
    (f"<tool_call>{A}{tag(B)}", []),
    (A, []),
    ("Hello.", []),
]
_XML = [
    (tag(xml(OSLO[1])), [OSLO]),
    (f"Looking.\n{tag(xml(OSLO[1]))}\n{tag(xml(LIMA[1]))}", [OSLO, LIMA]),
    (tag(xml(OSLO[1]) + xml(LIMA[1])), [OSLO, LIMA]),
    (xml(OSLO[1]), [OSLO]),
    (f"<tool_call>{xml(OSLO[1])}", [OSLO]),
    (tag(xml(LOOSE)), [["find", TYPED]]),
    (tag(xml({"nights": "two", "other": "5"})), [["find", {"nights": "two", "other": "5"}]]),
    (tag(xml({"city": "a\n\n b "})), [["find", {"city": "a\n\n b "}]]),
    (tag(xml({})), [["find", {}]]),
    (tag(xml(OSLO[1]).removesuffix("</function>")), [OSLO]),
    (
        tag(xml({"city": "Oslo", "nights": 2}).replace("</parameter>\n", "", 1)),
        [["find", OSLO[1] | {"nights": 2}]],
    ),
    (tag(xml(OSLO[1]).replace("\n", "\nsome words\n", 1)), [OSLO]),
    (tag(A), []),
    ("Hello.", []),
]
# By vLLM's name for the parser. Mistral's has a second format, for tokenizers without an [ARGS] token.
REPLIES = {
    "hermes": [
        *_TAGGED,
        (f"<tool_call>{A}", [OSLO]),
        (tag(A) + "</tool_call>", [OSLO]),
        (tag(AS_STRING), [["find", json.dumps(OSLO[1])]]),
    ],
    "granite4": [
        *_TAGGED,
        (f"<tool_call>{A}", []),
        (tag(A) + "</tool_call>", []),
        (tag(AS_STRING), [OSLO]),
        (tag(body(json.dumps(json.dumps(OSLO[1])))), [["find", json.dumps(OSLO[1])]]),
        (tag(body('{"city": ')), [BROKEN]),
        (tag(body("")), [["find", {}]]),
        (tag(body(None)), []),
    ],
    "qwen3_xml": _XML,
    "granite_toolcall_parser": _XML,
    "mistral": [
        ('[TOOL_CALLS]find[ARGS]{"city": "Oslo"}', [OSLO]),
        ('Looking.[TOOL_CALLS]find{"city": "Oslo"}[TOOL_CALLS]find[ARGS]{"city": "Lima"}', [OSLO, LIMA]),
        ('[TOOL_CALLS]find[ARGS]{"city": "Oslo"} I will wait.', [OSLO]),
        (f"[TOOL_CALLS]find[ARGS]{json.dumps(LOOSE)}", [["find", TYPED]]),
        ("[TOOL_CALLS]find[ARGS]", [["find", {}]]),
        ('[TOOL_CALLS]find[ARGS]{"city": ', [BROKEN]),
        ("Hello.", []),
    ],
    "mistral list": [
        (f"[TOOL_CALLS] [{A}, {B}]", [OSLO, LIMA]),
        (f"[TOOL_CALLS]{A}", [OSLO]),
        (f"[TOOL_CALLS][{A}] I will wait.", [OSLO]),
        (f"[TOOL_CALLS]Here: [{A}]", [OSLO]),
        (f"[TOOL_CALLS][{AS_STRING}, 5]", [OSLO]),
        ('[TOOL_CALLS][{"name": "find"}]', [["find", {}]]),
        (f"[TOOL_CALLS][{body(LOOSE)}]", [["find", LOOSE]]),
        (f"[TOOL_CALLS][{A[:-3]}", []),
        ("Hello.", []),
    ],
    "llama3_json": [
        (body(OSLO[1], "parameters"), [OSLO]),
        (f"<|python_tag|>{A}", [OSLO]),
        (f"{A}; {B}", [OSLO, LIMA]),
        (f"{A};", [OSLO]),
        (body(LOOSE), [["find", TYPED]]),
        (f"\n{A}", []),
        (f"Looking. {A}", []),
        (f"Looking.<|python_tag|>{A}", [OSLO]),
        (AS_STRING, [OSLO]),
        (f"{A} I will wait.", []),
        (f"{A}\n{B}", []),
        (A[:-3], []),
        ('{"name": "find"}', []),
        ("Hello.", []),
    ],
}
CASES = {
    f"{parser} {number}": (parser, *case)
    for parser, each in REPLIES.items()
    for number, case in enumerate(each)
}
