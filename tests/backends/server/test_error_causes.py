"""Whose fault each server reply is. The wordings are those of the servers' sources and bug reports."""

import json

import pytest

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.server.endpoint import Endpoint
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.errors import RunError
from qagent_mlflow.report.notes import caveat_texts
from tests.support.episodes import episode, jobs, play, play_all, play_on
from tests.support.server import MODEL, Raw, reference_calls, says, turn_of

FIND, CANCEL = reference_calls(jobs()[0].task)


def error(status, message):
    return Raw(status, json.dumps({"error": {"message": message}}))


def fails_first_turn(server, answer, times=100):
    def script(body):
        if turn_of(body) == 0 and len(server.requests) <= times:
            return answer
        return says("Done.") if body["messages"][-1]["role"] == "tool" else says(None, CANCEL)

    server.script = script


@pytest.mark.parametrize(
    "answer",
    [
        error(500, "The model produced output that does not match the expected peg-native format"),
        error(500, "Failed to parse input at pos 12: this model's maximum context length is"),
        error(500, "XML syntax error on line 4: element <parameter> closed by </function>"),
        error(500, "error parsing tool call: raw='{', err=unexpected end of JSON input"),
        error(500, "failed to parse JSON: invalid character '}' after object key"),
        error(500, "tool 'lookup' not found"),
        error(500, "mismatched arg_key and arg_value counts: 2 keys, 1 values"),
        error(500, 'unexpected tokens remaining in message header: Some("to=functions.find")'),
        error(500, "Unexpected token 200012 while expecting start token 200006"),
        error(422, "Tool error: Failed to parse generated text: EOF while parsing an object"),
        error(400, "Tool call validation failed: attempted to call tool 'x'"),
        {
            "choices": [
                {"message": {}, "finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
            ]
        },
    ],
    ids=str,
)
def test_a_call_that_the_server_cannot_parse_is_the_models_and_is_not_sampled_again(server, answer):
    fails_first_turn(server, answer)
    played = play(server)
    assert (played.success, played.errors, len(server.requests)) == (True, {"malformed_call": 1}, 3)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "This model's maximum context length is 2048 tokens. However, you requested 9000"),
        error(400, "The decoder prompt (length 9000) is longer than the maximum model length of 2048."),
        error(400, "Input length (9000 tokens) exceeds the maximum allowed length (2042 tokens)."),
        error(400, "The input (9000 tokens) is longer than the model's context length (2048 tokens)."),
        error(
            400, "request (9000 tokens) exceeds the available context size (2048 tokens), try increasing it"
        ),
        error(500, "context shift is disabled"),
        error(400, "the input length exceeds the context length"),
        error(400, "the prompt is longer than the context length currently available to the model"),
        error(422, "Input validation error: `inputs` must have less than 1024 tokens. Given: 9000"),
        error(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 2048."),
        error(400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        error(
            400,
            "Trying to keep the first 9000 tokens when context the overflows. However, the model is "
            "loaded with context length of only 4096 tokens, which is not enough.",
        ),
        error(400, "Your input exceeds the context window of this model."),
        error(200, "prompt is too long: 9000 tokens > 2048 maximum"),
    ],
    ids=str,
)
def test_an_overflow_ends_the_episode_however_it_is_worded(server, answer):
    fails_first_turn(server, answer)
    played = play(server)
    assert (played.termination, played.reward, len(server.requests)) == ("context_overflow", 0, 1)


@pytest.mark.parametrize(
    "answer",
    [
        {
            "choices": [
                {"message": {"content": ""}, "finish_reason": "stop", "native_finish_reason": "network_error"}
            ]
        },
        {"choices": [{"message": {"content": ""}, "finish_reason": None}], "usage": {"completion_tokens": 0}},
        {"choices": [{"message": {"content": "Let me"}, "finish_reason": "abort"}]},
        error(424, "Request failed during generation: Server error: CUDA out of memory"),
        error(429, "Request too large: please reduce the length of the messages"),
        error(500, "Context size has been exceeded."),
        error(500, "unexpected end of JSON input"),
    ],
    ids=str,
)
def test_a_passing_fault_is_retried_and_leaves_no_trace(server, answer):
    fails_first_turn(server, answer, times=2)
    played = play(server)
    assert (played.success, played.errors, len(server.requests)) == (True, {}, 4)


def test_an_ambiguous_error_that_persists_is_what_it_says(server):
    fails_first_turn(server, error(500, "Context size has been exceeded."))
    assert play(server).termination == "context_overflow"


def test_an_empty_reply_that_the_model_ended_is_the_models(server):
    fails_first_turn(server, says(""))
    assert (play(server).termination, len(server.requests)) == ("empty_reply", 1)


def test_users_add_wordings_which_come_before_ours(server):
    fails_first_turn(server, error(400, "Gateway: BAD (call), try again"))
    own = {"malformed_call": "bad (call), try"}
    assert play(server, server_errors=own).errors == {"malformed_call": 1}
    server.requests.clear()
    fails_first_turn(server, error(400, "prompt is too long for this worker"), times=1)
    assert play(server, server_errors={"retry": ["for this worker"]}).success


def test_unscored_episodes_are_grouped_by_cause_in_the_servers_words():
    faults = [f"HTTP 500: worker {number} crashed (request a{number}f)" for number in range(3)]
    faults.append("HTTP 400: worker 9 crashed (request a9f)")
    episodes = [episode(str(number), reward=None, fault=fault) for number, fault in enumerate(faults)]
    assert caveat_texts(Run("run", episodes, None))[1:] == [
        f"suite: 3 unscored: {faults[0]}",
        f"suite: 1 unscored: {faults[3]}",
    ]


def test_sglang_gets_its_own_value_for_no_top_k(server):
    def refuse(body):
        return body["temperature"] and body.get("top_k") == 0 and error(400, "top_k must be -1 (disable)")

    server.probe = lambda body: refuse(body) or says("Hello.")
    server.script = lambda body: refuse(body) or says("Done.")
    assert all(each.scored for each in play_all(server, jobs(trials=2), trials=2))
    assert [(body["top_k"], body["min_p"]) for body in server.requests] == [(-1, 0)] * 2


def test_tgi_gets_no_neutral_setting_but_every_chosen_one(server):
    server.probe = lambda body: error(422, "`top_p` must be < 1.0") if body.get("top_p") == 1 else says("Hi")
    play(server, temperature=0.5, top_k=20)
    [body] = server.requests
    assert (body["top_k"], body.keys() & {"top_p", "presence_penalty", "min_p"}) == (20, set())


def test_a_key_that_a_reply_echoes_is_masked_and_other_text_is_left_alone(server):
    key = "sk/hunter2hunter2"
    reply = says(f"password = input() # {key}", ("find_order", {"customer": key}), reasoning=key) | {
        "model": key
    }
    server.script = lambda body: Raw(200, json.dumps(reply).replace("/", "\\/"))
    model = ServerModel(Endpoint(server.url, {"Authorization": f"Bearer {key}"}), MODEL)
    [played] = play_on(model, jobs(), max_turns=1)
    assert "hunter2" not in played.to_json()
    assert played.messages[2].content == "password = input() # [redacted]"


def test_a_placeholder_key_that_is_an_ordinary_word_is_not_masked_in_replies(server):
    server.script = lambda body: says("Is there anything else?")
    model = ServerModel(Endpoint(server.url, {"Authorization": "Bearer anything"}), MODEL)
    [played] = play_on(model, jobs(), max_turns=1)
    assert played.messages[2].content == "Is there anything else?"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            error(400, "max_tokens=8192 cannot be greater than max_model_len=max_total_tokens=4096."),
            "max_tokens=8192",
        ),
        ({"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}, "content_filter"),
        ({"choices": [{"message": {"content": "I"}, "finish_reason": "content_filter"}]}, "content_filter"),
    ],
    ids=str,
)
def test_a_refusal_that_shows_nothing_of_the_model_leaves_the_episode_unscored(server, answer, words):
    fails_first_turn(server, answer)
    with pytest.raises(RunError, match=f"1 unscored: .*{words}"):
        play(server)
    assert len(server.requests) <= 2
