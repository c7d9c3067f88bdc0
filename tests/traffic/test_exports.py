"""The exports of other tools give the same conversation as a plain transcript, or say why they cannot."""

import json

import pytest

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.replay_suite import replay_suite
from qagent_mlflow.plan.traffic_outline import outline_of
from tests.support.commands import PROJECT
from tests.support.traffic import SYSTEM, TOOLS, assistant, chat, pairs, read_log, user, write_log
from tests.traffic.test_formats import ASK, DONE, EXPECTED, FIND, FOUND, FUNCTIONS, REFUND, gist

SHARED = PROJECT.parent / "shared/data/logs"
PAIRS = pairs(chat(1))
STEPS = [("find_order", FIND, FOUND), ("refund", REFUND, "Refunded.")]
WITHOUT_SCHEMAS = (SYSTEM, None, *EXPECTED[2:])


def observation(pair, number, **fields):
    reply = pair["response"]["choices"][0]["message"]
    return {
        "id": number,
        "type": "GENERATION",
        "traceId": "t",
        "input": pair["request"],
        "output": reply,
    } | fields


def nested_observations():
    """The outer one is the framework's view of the same call, without the tools."""
    for number, pair in enumerate(PAIRS, 1):
        yield observation(pair, f"inner{number}", parentObservationId=number)
        yield observation(pair | {"request": pair["request"]["messages"]}, number)


def llm_run(pair):
    return {
        "run_type": "llm",
        "session_id": "project",
        "inputs": pair["request"],
        "outputs": pair["response"],
    }


def spend_row(pair, number):
    texts = {"proxy_server_request": json.dumps(pair["request"]), "response": json.dumps(pair["response"])}
    return texts | {"call_type": "acompletion", "messages": "{}", "session_id": f"made up {number}"}


def batch():
    requests = [{"custom_id": str(number), "body": pair["request"]} for number, pair in enumerate(PAIRS)]
    results = [
        {"custom_id": str(number), "response": {"status_code": 200, "body": pair["response"]}, "error": None}
        for number, pair in enumerate(PAIRS)
    ]
    return requests, results[::-1]


def sharegpt():
    said = [("human", ASK)]
    for name, arguments, result in STEPS:
        said += [
            ("function_call", json.dumps({"name": name, "arguments": arguments})),
            ("observation", result),
        ]
    entries = [{"from": speaker, "value": value} for speaker, value in [*said, ("gpt", DONE)]]
    return {"conversations": entries, "system": SYSTEM, "tools": json.dumps(FUNCTIONS)}


def atif(**agent):
    steps = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": ASK}]
    for name, arguments, result in STEPS:
        calls = [{"tool_call_id": "c", "function_name": name, "arguments": arguments}]
        results = [{"source_call_id": "c", "content": result}]
        steps.append(
            {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": results}}
        )
    steps.append({"source": "agent", "message": DONE})
    steps = [step | {"step_id": number} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"tool_definitions": TOOLS} | agent, "steps": steps}


def event(source, **fields):
    return {"timestamp": "2026-01-01T00:00:00", "source": source} | fields


def application_events():
    events = [
        event("agent", action="system", args={"content": SYSTEM, "tools": TOOLS}),
        event("user", action="message", args={"content": ASK}),
        event("environment", observation="agent_state_changed", content=""),
    ]
    for name, arguments, result in STEPS:
        response = {"choices": [{"message": assistant(None, (name, arguments))}]}
        call = {"tool_call_metadata": {"tool_call_id": "call00000", "model_response": response}}
        events += [
            event("agent", action="run", **call),
            event("agent", observation="run", content=result, **call),
        ]
    return [*events, event("agent", action="message", args={"content": DONE})]


def sdk_events():
    def text(words):
        return {"type": "text", "text": words}

    def message(source, role, words):
        return event(source, kind="MessageEvent", llm_message={"role": role, "content": [text(words)]})

    events = [
        event("agent", kind="SystemPromptEvent", system_prompt=text(SYSTEM), tools=[{"action_type": "Find"}]),
        message("user", "user", ASK),
    ]
    for name, arguments, result in STEPS:
        call = {"id": "c", "name": name, "arguments": json.dumps(arguments)}
        events += [
            event("agent", kind="ActionEvent", thought=[], tool_call=call, tool_call_id="c"),
            event(
                "environment",
                kind="ObservationEvent",
                tool_call_id="c",
                observation={"content": [text(result)]},
            ),
        ]
    return [*events, message("agent", "assistant", DONE)]


def console_span(pair, number):
    values = {"input.value": json.dumps(pair["request"]), "output.value": json.dumps(pair["response"])}
    return {
        "context": {"trace_id": "1", "span_id": number},
        "attributes": values | {"openinference.span.kind": "LLM"},
    }


def numbered(make):
    return [make(pair, number) for number, pair in enumerate(PAIRS, 1)]


EXPORTS = {
    "Langfuse trace": [
        {"htmlPath": "/t", "input": ASK, "output": DONE, "observations": numbered(observation)}
    ],
    "Langfuse page": [{"data": [*numbered(observation), {"type": "SPAN", "traceId": "t"}], "meta": {}}],
    "Langfuse nested, one a line": list(nested_observations()),
    "LangSmith runs": list(map(llm_run, PAIRS)),
    "LangSmith tree": [
        {"run_type": "chain", "inputs": {"input": ASK}, "child_runs": list(map(llm_run, PAIRS))}
    ],
    "LiteLLM spend logs": numbered(spend_row),
    "batch files joined": [record for part in batch() for record in part],
    "ShareGPT": [sharegpt()],
    "ATIF": [atif()],
    "OpenHands events": application_events(),
    "OpenHands evaluation": [{"instance_id": "1", "instruction": ASK, "history": application_events()}],
    "OpenHands completions": [
        {
            "messages": pair["request"]["messages"],
            "kwargs": {"tools": TOOLS},
            "response": pair["response"],
            "timestamp": 1,
        }
        for pair in PAIRS
    ],
    "console spans": numbered(console_span),
}
SAVED = {
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "array": lambda records: json.dumps(records),
    "sorted and indented": lambda records: "\n".join(
        json.dumps(one, indent=2, sort_keys=True) for one in records
    ),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_same_conversation(name, saved, tmp_path):
    (tmp_path / "log.json").write_text(SAVED[saved](EXPORTS[name]))
    assert gist(tmp_path / "log.json") == EXPECTED
    assert not read_log(tmp_path / "log.json").tally.skipped


@pytest.mark.parametrize("start", ["\n", "Exporting events...\n"])
def test_events_on_a_line_each_need_not_begin_on_the_first(start, tmp_path):
    (tmp_path / "log.jsonl").write_text(start + SAVED["lines"](application_events()))
    assert gist(tmp_path / "log.jsonl") == EXPECTED


def test_the_sdks_events_may_each_have_a_file(tmp_path):
    for number, one in enumerate(sdk_events()):
        write_log(tmp_path / f"event-{number * 2}-a1b2.json", [one])
    assert gist(tmp_path) == WITHOUT_SCHEMAS


def test_a_batch_is_joined_within_its_folder_and_never_by_an_id_that_two_batches_have(tmp_path):
    requests, results = batch()
    for folder in ("monday", "tuesday"):
        (tmp_path / folder).mkdir()
        write_log(tmp_path / folder / "in.jsonl", requests)
    write_log(tmp_path / "monday/out.jsonl", results)
    assert gist(tmp_path) == EXPECTED
    assert read_log(tmp_path).tally.skipped == {"is a batch's request without its result": 3}
    write_log(tmp_path / "monday/more.jsonl", requests)
    with pytest.raises(InputError, match="custom_id that another batch"):
        read_log(tmp_path / "monday")


def test_swe_agents_demonstration_is_history_and_its_query_is_what_is_replayed(tmp_path):
    demonstration = [user("Task 0.") | {"is_demo": True}, assistant("ls") | {"is_demo": True}]
    replies = [assistant(text) | {"action": text} for text in ("pwd", "submit")]
    history = [*demonstration, user("Task 1."), replies[0], user("/long/path"), replies[1]]
    path = write_log(tmp_path / "1.traj", [{"trajectory": [{"response": "pwd"}], "history": history}])
    assert gist(path)[3] == (3, 5)
    queries = [history[:3], [*history[:4], user("(omitted)")]]
    steps = [
        {"query": query, "response": reply["content"], "action": reply["action"]}
        for query, reply in zip(queries, replies, strict=True)
    ]
    _, _, said, decisions = gist(write_log(path, [{"trajectory": steps, "history": history}]))
    assert (said[4][1], decisions) == ("(omitted)", (3, 5))


def test_replies_after_a_summary_are_counted_as_skipped(tmp_path):
    trajectory, events = atif(), application_events()
    trajectory["steps"].insert(3, {"step_id": 4, "source": "system", "extra": {"context_management": {}}})
    events.insert(5, event("agent", action="condensation"))
    for record in (trajectory, {"history": events}):
        log = read_log(write_log(tmp_path / "log.json", [record]))
        assert log.tally.coverage.model_dump() == {
            "calls": 2,
            "skipped_calls": 1,
            "replies": 3,
            "skipped_replies": 2,
        }


def with_response(response):
    return PAIRS[0] | {"response": response}


def with_request(**fields):
    return PAIRS[0] | {"request": PAIRS[0]["request"] | fields}


def flat_span(**attributes):
    reply = {"llm.output_messages.0.message.role": "assistant", "openinference.span.kind": "LLM"}
    return {"context": {"span_id": "1"}, "attributes": reply | attributes}


SHORTENED = "You... (litellm_truncated skipped 9 chars. Truncation is a DB storage safeguard.) ...s."
ONLY_THE_LAST_TURN = {"request": {"model": "m", "messages": [user("Yes.")]}}
HALF_RECORDS = [
    (with_response("<openai.Stream object at 0x7f00>"), "placeholder in place of its reply"),
    (with_response("<generator object stream at 0x7f00>"), "placeholder in place of its reply"),
    (with_response("ChatCompletion(id='1', choices=[])"), "placeholder in place of its reply.*model_dump"),
    (with_response("content='Hi' additional_kwargs={}"), "placeholder in place of its reply"),
    (with_response(str(PAIRS[0]["response"])), "placeholder in place of its reply"),
    (with_response("[object Object]"), "placeholder in place of its reply"),
    (with_response([{"toolCallId": "1"}]), "reply of an unknown shape"),
    (with_response({"content": [{"toolUse": {"name": "find_order"}}]}), "provider's own tool"),
    (with_request(messages=[user([{"type": "text", "body": ASK}])]), "text is under an unknown key"),
    (with_request(tools="<list_iterator object at 0x7f00>"), "placeholder in place of its tools"),
    (
        with_request(system="__REDACTED__", messages=[user("Hi.")]),
        "placeholder in place of its system prompt",
    ),
    (
        with_request(system="<app.Prompt object at 0x7f00>", messages=[user("Hi.")]),
        "place of its system prompt",
    ),
    (with_request(messages=None, input=ASK, prompt={"id": "pmpt_1"}), "its prompt with the provider"),
    (with_request(messages=None, input=[{"type": "item_reference"}, user(ASK)]), "with the provider"),
    (flat_span(**{"llm.input_messages.1.message.role": "user"}), "limit on attributes.*COUNT_LIMIT"),
    (flat_span(**{"input.value": "system: Be brief.\nuser: Hi."}), "only as one text"),
    (spend_row(PAIRS[0] | {"request": {}}, 1), "without its request.*store_prompts_in_spend_logs"),
    (spend_row(with_request(messages=[user(SHORTENED)]), 1), "shortened.*MAX_STRING_LENGTH_PROMPT_IN_DB"),
    (spend_row(PAIRS[2] | ONLY_THE_LAST_TURN, 1) | {"prompt_tokens": 900}, "far less text.*prompt_storage"),
    (spend_row(PAIRS[0] | ONLY_THE_LAST_TURN, 1) | {"prompt_tokens": 900}, "far less text.*prompt_storage"),
    (batch()[1][0], "result without its request.*input file"),
    (atif(name="terminus-2"), "Terminus's summary.*raw_content"),
    (atif(tool_definitions=None) | {"steps": atif()["steps"][1:]}, "neither the agent's prompt"),
    ({"history": application_events()[1:]}, "no event with the agent's system prompt.*log_completions"),
    ({"bookmarked": False, "input": ASK, "output": DONE}, "Langfuse trace without its observations"),
    ({"request": {"contents": []}, "response": {"candidates": []}}, "Gemini's own API"),
    ({"messages": [], "toolConfig": {}}, "Bedrock's Converse API"),
    ({"parentUuid": None, "type": "user", "message": user(ASK)}, "Claude Code session.*gateway"),
    ({"type": "response_item", "payload": {}}, "Codex session"),
    ({"type": "meta", "meta": {"schema_version": "ATIF-v2.0"}}, "version 2 of ATIF"),
    ({"resourceLogs": []}, "OpenTelemetry's events.*SPAN_ONLY"),
]


@pytest.mark.parametrize(("record", "message"), HALF_RECORDS, ids=range(len(HALF_RECORDS)))
def test_half_a_record_is_skipped_with_its_cause_and_the_fix(record, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_log(write_log(tmp_path / "log.jsonl", [record]))


def test_an_object_that_a_tool_really_returned_is_no_placeholder(tmp_path):
    messages = chat(1)
    messages[3]["content"] = "<shop.Order object at 0x7f00>"
    assert not read_log(write_log(tmp_path / "log.jsonl", pairs(messages))).tally.skipped


def test_coverage_counts_what_skipping_lost_and_not_what_was_never_a_reply(tmp_path):
    picture = user([{"type": "image_url"}])
    lost = [
        {"messages": [picture, *chat(2)[2:]]},
        with_request(messages=[picture]),
        with_response("__REDACTED__"),
    ]
    nothing_lost = [
        {"level": "info"},
        with_response({"error": {"code": 429}}),
        {"call_type": "embedding", "startTime": 1},
    ]
    path = write_log(tmp_path / "log.jsonl", [*PAIRS, *lost, *nothing_lost])
    suite = replay_suite(AgentOptions(traffic=str(path)))
    suite.tasks(1, 5)
    assert suite.log_coverage.model_dump() == {
        "calls": 5,
        "skipped_calls": 3,
        "replies": 8,
        "skipped_replies": 5,
    }


@pytest.mark.skipif(not SHARED.is_dir(), reason="the sample logs are not in ../shared")
@pytest.mark.parametrize("path", sorted(SHARED.glob("*.json*")), ids=lambda path: path.name)
def test_each_sample_log_has_a_call_and_an_answer_or_is_refused_for_its_real_cause(path):
    refused = {
        "mlflow_anthropic_streamed": "placeholder in place of its reply",
        "mlflow_responses_conversation": "left its history",
    }
    suite = replay_suite(AgentOptions(traffic=str(path)))
    if path.stem in refused:
        with pytest.raises(InputError, match=refused[path.stem]):
            suite.tasks(1, 5)
        return
    [task] = suite.tasks(1, 5)
    [thread] = outline_of({}, [task]).threads
    calls = [len(decision.calls) for decision in thread.decisions]
    assert calls == ([1] if path.stem == "otel_structured" else [1, 0])
    assert thread.system_characters
    assert thread.has_schemas == (path.stem not in ("langchain_kwargs_rows", "fenced_command"))
    assert not any("tool_choice" in decision.fields for decision in thread.decisions)
