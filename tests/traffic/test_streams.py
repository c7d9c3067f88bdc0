"""A recorded stream reads as the whole reply does."""

import json

import pytest

from qagent_mlflow.traffic.chat_stream import joined_completion
from qagent_mlflow.traffic.recorded import read_history, read_reply
from qagent_mlflow.traffic.skips import Unusable
from qagent_mlflow.traffic.streams import whole_response
from tests.support.traffic import read_request, user

REQUEST = {"messages": [user("Find 1 and 2.")]}
CALLS = [("find", {"id": 1}), ("find", {"id": 2})]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def piece(index, arguments, name=None):
    return chunk(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
    ]


ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
    *({"type": "function_call", "name": name, "arguments": json.dumps(given)} for name, given in CALLS),
]
USE = {"type": "tool_use", "name": "find", "input": {}}
STREAMS = {
    "Chat Completions": [
        {"choices": []},
        chunk(role="assistant", content="One "),
        chunk(content="moment."),
        piece(0, '{"id"', "find"),
        piece(1, '{"id": 2}', "find"),
        piece(0, ": 1}", "find"),
        chunk("tool_calls"),
    ],
    "Responses": [
        {"type": "response.created", "response": {"output": [], "error": None}},
        *({"type": "response.output_item.done", "item": item} for item in ITEMS),
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ],
    "Anthropic": [
        {"type": "message_start", "message": {"content": []}},
        *block(0, {"type": "text", "text": ""}, {"text": "One "}, {"text": "moment."}),
        *block(1, USE, {"partial_json": '{"id"'}, {"partial_json": ": 1}"}),
        *block(2, USE, {"partial_json": '{"id": 2}'}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ],
}
SAVED = {
    "events": lambda events: events,
    "text": lambda events: ": ping\r\n\r\n" + "".join(f"data:{json.dumps(one)}\r\n\r\n" for one in events),
    "named events": lambda events: [f"event: next\ndata: {json.dumps(one)}\n\n" for one in events],
    "payloads": lambda events: list(map(json.dumps, events)),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("api", STREAMS)
def test_a_stream_gives_the_whole_reply_or_none(api, saved):
    reply = read_request(REQUEST, SAVED[saved](STREAMS[api])).turns[-1]
    assert reply["content"] == "One moment."
    assert [(call["name"], call["arguments"]) for call in reply["calls"]] == CALLS
    with pytest.raises(Unusable, match="not logged to its end"):
        read_request(REQUEST, SAVED[saved](STREAMS[api][:-1]))
    with pytest.raises(Unusable, match="a request that failed"):
        read_request(REQUEST, SAVED[saved]([*STREAMS[api][:2], {"error": {"message": "Overloaded"}}]))


def test_calls_without_an_index_are_told_apart_by_their_ids_and_usage_is_kept():
    def unnumbered(call_id, arguments):
        return chunk(
            tool_calls=[{"id": call_id, "function": {"name": call_id and "f", "arguments": arguments}}]
        )

    usage = {"choices": [], "usage": {"completion_tokens": 9}}
    chunks = [unnumbered("a", "{"), unnumbered(None, "}"), unnumbered("b", "{}"), chunk("length"), usage]
    response = joined_completion(chunks)
    [choice] = response["choices"]
    calls = [(call["id"], call["function"]) for call in choice["message"]["tool_calls"]]
    assert calls == [(call_id, {"name": "f", "arguments": "{}"}) for call_id in "ab"]
    assert (choice["finish_reason"], response["usage"]) == ("length", usage["usage"])


def test_a_reply_that_only_begins_like_a_stream_is_text():
    assert read_request(REQUEST, "data: none was found").turns[-1]["content"] == "data: none was found"


def test_a_repeated_name_is_repaired_only_on_request():
    chunks = [piece(0, "{", "f"), piece(0, "}", "f")]
    for repairs, name in ((True, "f"), (False, "ff")):
        [call] = joined_completion(chunks, repairs=repairs)["choices"][0]["message"]["tool_calls"]
        assert call["function"]["name"] == name


@pytest.mark.parametrize("api", STREAMS)
def test_a_gateways_stream_that_was_cut_short_gives_what_came(api):
    response, _ = whole_response(SAVED["text"](STREAMS[api][:-1]) + 'data: {"cho')
    reply = read_reply(response)
    assert (reply["content"], len(reply["calls"])) == ("One moment.", 2)


def test_a_gateways_request_is_never_refused():
    result = {"type": "tool_result", "content": "No such id.", "is_error": True}
    messages = [user([{"type": "image"}]), {"role": "assistant", "content": [USE]}, user([result, result])]
    system, turns, _ = read_history({"system": "Be brief.", "messages": messages})
    assert (system, [turn["content"] for turn in turns]) == ("Be brief.", ["[image]", "", "No such id."])
    assert turns[1]["calls"][0]["failed"]
