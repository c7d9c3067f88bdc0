"""Replays on a scripted server, through the real loop."""

import json
from itertools import pairwise

import pytest

from qagent_mlflow.analysis.privacy import shareable
from qagent_mlflow.analysis.setup_faults import diagnose_setup
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.replay_suite import replay_suite
from qagent_mlflow.report.setup_faults import symptom_and_fix
from tests.support import episodes
from tests.support.server import Raw, in_turn, says, shop_clerk
from tests.support.traffic import (
    TOOLS,
    assistant,
    chat,
    clerk,
    function,
    measures_of,
    pairs,
    replay,
    transcript,
    user,
    write_log,
)

FIND = ("find_order", {"order_id": "W00001"})
REFUND = ("refund", {"order_id": "W00001", "amount": 11, "note": "The lamp is broken"})
AGREEMENT = ("success", "agreement/action", "agreement/tool", "agreement/arguments")


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.jsonl", [transcript(1)])


def notes_of(log, **options):
    suite = replay_suite(AgentOptions(traffic=str(log), **options))
    suite.tasks(1, 100)
    return " ".join(suite.notes)


def test_each_request_has_the_recorded_history_whatever_the_model_replied(server, log):
    server.script = lambda body: says(None, ("refund", {"order_id": "W99999", "amount": 1}))
    replay(server, log)
    last = server.requests[-1]
    assert [each["messages"] for each in server.requests] == [last["messages"][:end] for end in (2, 4, 6)]
    assert [each["content"] or None for each in last["messages"]] == [each["content"] for each in chat(1)[:6]]
    assert last["messages"][2]["tool_calls"][0]["function"] == chat(1)[2]["tool_calls"][0]["function"]
    assert last["messages"][3]["tool_call_id"] == last["messages"][2]["tool_calls"][0]["id"]
    assert last["tools"] == TOOLS
    assert "W99999" not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("second", "agreement", "others"),
    [
        (says("One moment.", REFUND), (1, 1, 1, 1), {"ungrounded_ids": 0, "turns": 3, "output_tokens": 21}),
        (says("Shall I?"), (2 / 3, 2 / 3, 0.5, 0.5), {"tool/refund/agreement/tool": 0}),
        (says(None, FIND), (2 / 3, 1, 0.5, 0.5), {"tool/find_order/agreement/arguments": 1}),
        (says(None, REFUND, REFUND), (2 / 3, 1, 0.5, 0.5), {}),
        (
            says(None, ("refund", {"order_id": "W00007", "amount": 11})),
            (2 / 3, 1, 1, 0.5),
            {"ungrounded_ids": 1},
        ),
        (says(None, ("refund", FIND[1])), (2 / 3, 1, 1, 0.5), {"errors/bad_arguments": 1}),
        (says(None, ("pay", {})), (2 / 3, 1, 0.5, 0.5), {"errors/unknown_tool": 1}),
        (says('<tool_call>{"name": "ref'), (2 / 3, 1, 0.5, 0.5), {"errors/malformed_call": 1}),
        (says("<think>So", finish="length"), (2 / 3, 1, 1, 1), {"termination/cut_off": 1 / 3}),
        (says(""), (2 / 3, 2 / 3, 0.5, 0.5), {"termination/empty_reply": 1 / 3}),
        (Raw(400, "maximum context length is 9"), (2 / 3, 1, 1, 1), {"termination/context_overflow": 1 / 3}),
    ],
)
def test_each_kind_of_difference_moves_its_own_measure(server, log, second, agreement, others):
    server.script = in_turn(says(None, FIND), second, says("It is done."))
    found = measures_of(replay(server, log))
    assert [found[name] for name in AGREEMENT] == pytest.approx(agreement)
    assert {name: found[name] for name in others} == pytest.approx(others)


def test_calls_of_one_reply_agree_in_any_order(server, tmp_path):
    calls = [("find_order", {"order_id": each}) for each in "AB"]
    log = write_log(tmp_path / "log", [{"messages": [user("A, B"), assistant(None, *calls)], "tools": TOOLS}])
    server.script = lambda body: says(None, *calls[::-1])
    assert measures_of(replay(server, log))["success"] == 1


def test_a_cut_off_recording_is_replayed_but_nothing_has_to_agree_with_it(server, tmp_path):
    """Leaving it out would hide the baseline's own cut-off replies, where the baseline made the recording."""
    records = pairs([user("Find W00001."), assistant("I will")])
    records[0]["response"]["choices"][0]["finish_reason"] = "length"
    server.script = lambda body: says(None, FIND)
    found = measures_of(replay(server, write_log(tmp_path / "log", records)))
    assert found["success"] == 1
    assert "agreement/action" not in found


def test_conversations_with_one_prompt_are_sent_together(server, tmp_path):
    records = [transcript(number) for number in range(12)]
    for number, each in enumerate(records):
        each["messages"][0] = {"role": "system", "content": f"You are agent {number % 3}."}
    server.script = clerk()
    replay(server, write_log(tmp_path / "log", records), concurrency=1)
    sent = [each["messages"] for each in server.requests]
    extended = sum(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    assert extended == 12 * 2
    assert sum(earlier[0] != later[0] for earlier, later in pairwise(sent)) == 2


def test_the_prompted_format_shows_recorded_calls_in_its_tags(server, log):
    server.script = lambda body: says(f"<tools>{json.dumps({'name': FIND[0], 'arguments': FIND[1]})}</tools>")
    assert measures_of(replay(server, log, tool_format="prompted", call_tag="tools"))["agreement/tool"] == 0.5
    call, result = server.requests[1]["messages"][2:]
    assert (call["content"], result["content"]) == (
        server.script({})["choices"][0]["message"]["content"],
        "Result: A lamp for 11 dollars.",
    )


def test_an_agent_that_writes_its_calls_as_text_is_compared_on_them(server, tmp_path):
    def action(name, **arguments):
        return f"Thought: Go on.\nAction:\n{json.dumps({'name': name, 'arguments': arguments})}"

    messages = [user("Order 5"), assistant(action("find", id=5)), user("API output: a lamp")]
    log = write_log(tmp_path / "log", [{"messages": [*messages, assistant(action("respond", content="Hi"))]}])
    server.script = in_turn(says(action("find", id=6)), says(action("respond", content="Hello")))
    found = measures_of(replay(server, log))
    assert [found[name] for name in AGREEMENT] == [0.5, 1, 1, 0]
    assert "tools" not in server.requests[0]


@pytest.mark.parametrize("tools", [None, TOOLS])
@pytest.mark.parametrize("key", ["arguments", "parameters", "args", "input", None])
@pytest.mark.parametrize(("amount", "agreement"), [(11, 1), (12, 0)])
def test_a_written_calls_arguments_count_under_any_key(server, tmp_path, tools, key, amount, agreement):
    def written(arguments):
        call = {"name": "refund"} | ({key: arguments} if key else arguments)
        return f"<tool_call>{json.dumps(call)}</tool_call>"

    record = {"messages": [user("Refund W00001."), assistant(written(REFUND[1]))], "tools": tools}
    replied = REFUND[1] | {"amount": amount}
    server.script = lambda body: says(None, ("refund", replied)) if tools else says(written(replied))
    found = measures_of(replay(server, write_log(tmp_path / "log", [record])))
    assert (found["agreement/tool"], found["agreement/arguments"]) == (1, agreement)


def test_without_schemas_tools_are_inferred_and_the_user_is_told_what_is_unchecked(server, tmp_path):
    log = write_log(tmp_path / "log", [{"messages": chat(1)}])
    server.script = lambda body: says(None, ("refund", {"amount": "all"}))
    assert "errors/bad_arguments" not in measures_of(replay(server, log))
    assert [each["function"]["name"] for each in server.requests[0]["tools"]] == ["find_order", "refund"]
    assert "bad_arguments cannot be checked" in notes_of(log)

    (tmp_path / "tools.json").write_text(json.dumps(TOOLS, indent=1))
    given = {"tool_schemas": tmp_path / "tools.json", "exact_arguments": "note,refund.nota"}
    assert measures_of(replay(server, log, replay=given))["errors/bad_arguments"] == 3
    assert notes_of(log, replay=given).endswith(
        "2 are tool calls. The marked argument refund.nota is in no recorded call. Check its spelling."
    )
    with pytest.raises(InputError, match="is not a function tool"):
        notes_of(log, replay={"tool_schemas": write_log(tmp_path / "tools.json", [["refund"]])})


@pytest.mark.parametrize("schema", [{"type": "str"}, {"$ref": "#/$defs/Id"}, {"$ref": "{url}/order.json"}])
def test_an_unusable_schema_is_not_blamed_on_the_model_and_fetches_nothing(server, tmp_path, schema):
    tools = [
        function("find_order", order_id={key: text.format(url=server.url) for key, text in schema.items()})
    ]
    log = write_log(tmp_path / "log", [{"messages": chat(1)[:3], "tools": tools}])
    server.script = lambda body: says(None, FIND)
    found = measures_of(replay(server, log))
    assert found["success"] == 1
    # The server answers any GET with an object, which would be a valid schema if it were fetched.
    assert "errors/bad_arguments" not in found


def test_qagents_own_episodes_replay_with_their_suites_tools(server, tmp_path):
    server.script = shop_clerk()
    played = episodes.play_all(server, episodes.jobs(count=3))
    (tmp_path / "episodes.jsonl").write_text("".join(f"{each.to_json()}\n" for each in played))
    offered = server.requests[0]["tools"]
    found = measures_of(replay(server, tmp_path))
    assert (found["success"], found["turns"], found["errors/bad_arguments"]) == (1, 3, 0)
    assert server.requests[-1]["tools"] == offered


def test_neither_a_servers_error_nor_a_diagnosis_quotes_private_traffic(server, tmp_path):
    log = write_log(tmp_path / "log", [transcript(number, "SECRET") for number in range(4)])
    server.script = lambda body: (
        Raw(400, f"Cannot render {body['messages'][1]}")
        if "W00000" in body["messages"][1]["content"]
        else says("SECRET", ("SECRET tool", {"SECRET": "SECRET123"}))
    )
    played = replay(server, log).episodes
    [failed] = [each for each in played if not each.scored]
    assert failed.fault.startswith("the request failed with HTTP 400")
    assert "Cannot render" in failed.messages[-1].content
    assert "9 of 9 tool calls failed as unknown_tool" in symptom_and_fix(diagnose_setup(played))[0]
    assert "secret" not in str([diagnose_setup(played), *map(shareable, played)]).lower()
    assert all(
        "SECRET" in str(shareable(each))
        for each in replay(server, log, replay={"share_traffic": True}).episodes
    )


def test_the_recording_is_what_the_last_request_shows_and_its_reply(log):
    suite = replay_suite(AgentOptions(traffic=str(log)))
    briefing, messages = suite.environment(suite.tasks(1, 1)[0]).recording()
    assert (briefing.system, [each.schema for each in briefing.tools]) == (chat(1)[0]["content"], TOOLS)
    assert [call.result for each in messages for call in each.calls] == [
        "A lamp for 11 dollars.",
        "Refunded.",
    ]
    assert messages[-1].content == chat(1)[-1]["content"]
