"""What a served version sends to its engine, and makes of the replies. The engine is a scripted server."""

import json
import urllib.error
import urllib.request
from types import SimpleNamespace

import mlflow
import openai
import pytest

from qagent_mlflow import InputError, evaluate, load_config
from qagent_mlflow.agent.repair import PROMPTS
from qagent_mlflow.workflows.serve.command import deployment, serve
from qagent_mlflow.workflows.serve.engine import ServeOptions
from tests.support.episodes import TOOLS
from tests.support.server import Raw, ScriptedServer, chunks_of, says, streams
from tests.support.versions import checkpoint, new_store, serving

PARAMETERS = {
    "type": "object",
    "properties": {
        "items": {"type": "array", "items": {"type": "object", "properties": {"n": {"minimum": 1}}}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
    },
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "order", "description": "Orders.", "parameters": PARAMETERS}}
ASKED = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Two, please."}]
ARGUMENTS = {"items": [{"n": 2}], "note": "caf\xe9"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Version 1 has native calls and a repair prompt, and version 2 has prompted calls."""
    folder = tmp_path_factory.mktemp("team")
    with new_store(folder) as variables, ScriptedServer() as engine:
        shared = {
            "base_url": engine.url,
            "checkpoint": str(checkpoint(folder / "weights")),
            "register": "agent",
        }
        shared |= {"tasks": TOOLS, "limit": 1, "traces": 0, "temperature": 0.3, "top_k": 7, "max_tokens": 99}
        for own in ({"repair": "unknown_tool"}, {"tool_format": "prompted", "call_tag": "tools"}):
            evaluate(load_config(**shared, **own))
        yield SimpleNamespace(folder=folder, variables=variables, engine=engine)


@pytest.fixture
def load(team):
    loaded = []

    def load(number):
        loaded.append(
            mlflow.pyfunc.load_model(f"models:/agent/{number}", model_config={"base_url": team.engine.url})
        )
        return loaded[-1]

    yield load
    for model in loaded:
        model.get_raw_model().close()


def test_a_request_gets_the_evaluated_sampling_and_repair_prompt_and_keeps_its_tools_whole(team, load):
    model, team.engine.script = load(1), lambda body: says(None, ("order", ARGUMENTS))
    [choice] = model.predict({"messages": ASKED, "tools": [TOOL]})["choices"]
    sent = team.engine.requests[-1]
    assert (sent["temperature"], sent["top_k"], sent["max_tokens"], sent["tools"]) == (0.3, 7, 99, [TOOL])
    assert sent["messages"][0]["content"] == f"Be kind.\n\n{PROMPTS['unknown_tool']}"
    [call] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], json.loads(call["function"]["arguments"])) == ("tool_calls", ARGUMENTS)

    team.engine.script = lambda body: says("Ordered.")
    later = [*ASKED, choice["message"], {"role": "tool", "tool_call_id": call["id"], "content": "ok"}]
    own = {"temperature": 0, "max_completion_tokens": 5, "seed": 3}
    answers = model.predict([{"messages": later, "tools": [TOOL], **own}, {"messages": ASKED[1:]}])
    assert [each["choices"][0]["message"]["content"] for each in answers] == ["Ordered."] * 2
    sent = max(team.engine.requests[-2:], key=lambda body: len(body["messages"]))
    assert (own.items() <= sent.items(), "max_tokens" in sent) == (True, False)
    assert (sent["messages"][2]["tool_calls"], sent["messages"][3]) == ([call], later[3])


def test_prompted_calls_look_native_to_the_client_and_a_broken_one_stays_text(team, load):
    written = '<tools>{"name": "order", "arguments": {"items": [{"n": 2}], "note": "caf\xe9"}}</tools>'
    model, team.engine.script = load(2), lambda body: says(f"One moment. {written}")
    message = model.predict({"messages": ASKED, "tools": [TOOL]})["choices"][0]["message"]
    assert (message["content"], message["tool_calls"][0]["function"]["name"]) == ("One moment.", "order")

    team.engine.script = lambda body: says("<tools>{broken</tools>")
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}
    [choice] = model.predict({"messages": [*ASKED, message, result], "tools": [TOOL]})["choices"]
    assert choice["message"] == {"role": "assistant", "content": "<tools>{broken</tools>"}
    sent = team.engine.requests[-1]
    assert "tools" not in sent
    assert "- order(" in sent["messages"][0]["content"]
    assert [each["content"] for each in sent["messages"][2:]] == [f"One moment.\n{written}", "Result: ok"]


def test_a_native_version_passes_on_the_fields_that_an_agent_sends(team, load):
    team.engine.script = lambda body: says("{}")
    fields = {"tool_choice": "required", "response_format": {"type": "json_object"}, "stop": ["END"]}
    load(1).predict({"messages": ASKED, "tools": [TOOL]} | fields)
    assert fields.items() <= team.engine.requests[-1].items()


def test_what_a_translation_cannot_honour_is_refused_and_never_ignored(team, load):
    model, before = load(2), len(team.engine.requests)
    call = {"id": "a", "function": {"name": "order", "arguments": "{}"}}
    cases = {
        "tool_choice": {"tool_choice": "required"},
        "response_format": {"response_format": {"type": "json_object"}},
        "value of n": {"n": 2},
        "temperature": {"temperature": -1},
        "only text": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        "only a system prompt": {"messages": ASKED[:1]},
        "matches no call": {"messages": [*ASKED, {"role": "tool", "tool_call_id": "a", "content": ""}]},
        "has no result": {"messages": [*ASKED, {"role": "assistant", "tool_calls": [call]}]},
    }
    for message, fields in cases.items():
        with pytest.raises(InputError, match=message) as refusal:
            model.predict({"messages": ASKED, "tools": [TOOL]} | fields)
        assert refusal.value.get_http_status_code() == 400
    assert len(team.engine.requests) == before


def test_an_endpoints_version_says_what_is_known_and_starts_nothing_by_itself(team):
    plan = deployment("models:/agent/1", 8000, ServeOptions())
    assert (plan.command, plan.known["model's name"], plan.known["context length"]) == (
        None,
        "scripted",
        32768,
    )
    assert {"chat template", "tool parser", "KV cache"} <= set(plan.unknown)
    assert (plan.request["temperature"], plan.repair_prompt) == (0.3, PROMPTS["unknown_tool"])
    with pytest.raises(InputError, match=r"Not known: .*\nSo qagent cannot start the same stack"):
        serve("models:/agent/1", 0, ServeOptions(), print)
    with pytest.raises(InputError, match="base_url and backend"):
        mlflow.pyfunc.load_model("models:/agent/1").predict({"messages": ASKED})
    with pytest.raises(InputError, match="--allow-host takes one host's name"):
        serve("models:/agent/1", 0, ServeOptions(), print, ["*"])
    with pytest.raises(InputError, match="Choose another --port"):
        serve("models:/agent/1", team.engine.server_port, ServeOptions(), print)


def test_the_openai_client_calls_a_tool_streams_and_gets_openais_errors(team):
    team.engine.script = lambda body: says(None, ("order", ARGUMENTS))
    flags = ["--base-url", team.engine.url, "--allow-host", "Proxy.example:8443"]
    with serving("models:/agent/1", *flags, cwd=team.folder, **team.variables) as url:
        assert url.startswith("http://127.0.0.1:")
        client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0)
        [card] = client.models.list()
        assert client.models.list(extra_headers={"Host": "proxy.example"}).data == [card]
        with pytest.raises(openai.PermissionDeniedError, match="--allow-host"):
            client.models.list(extra_headers={"Origin": "https://other.example"})
        asked = {"model": card.id, "messages": ASKED, "tools": [TOOL]}
        whole = client.chat.completions.create(**asked)
        head = {"id": "1", "object": "chat.completion.chunk", "created": 0}
        chunks = chunks_of(whole.model_dump(exclude_none=True))
        team.engine.script = lambda body: streams(*(head | chunk for chunk in chunks))
        with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
            streamed = stream.get_final_completion()
        for each in (whole, streamed):
            assert json.loads(each.choices[0].message.tool_calls[0].function.arguments) == ARGUMENTS
            assert (each.choices[0].finish_reason, each.usage.completion_tokens) == ("tool_calls", 7)

        team.engine.script = lambda body: Raw(400, "This model's maximum context length is 8 tokens.")
        with pytest.raises(openai.BadRequestError) as refusal:
            client.chat.completions.create(**asked)
        assert refusal.value.code == "context_length_exceeded"
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/chat/completions", b"{")
