"""How a command's exit, its result and the engine's faults decide an episode. The model is scripted."""

import itertools
import json
import signal
import threading
from functools import partial

import psutil
import pytest

from qagent_mlflow import InputError
from qagent_mlflow.agent.journal import open_journal
from qagent_mlflow.agent.repair import PROMPTS
from qagent_mlflow.envs.command.first_request import opening_briefing
from qagent_mlflow.episode import Channel, Termination
from qagent_mlflow.errors import RunError
from qagent_mlflow.manifest import read_manifest
from tests.support.own_agent import FORECAST, play_codes
from tests.support.server import MODEL, Raw, ScriptedServer, delta, in_turn, says, streams, turn_of


def by_task(**scripts):
    """A script for each named task of the toy agent's loop, and a sound model for the others."""

    def script(body):
        asked = body["messages"][min(1, len(body["messages"]) - 1)]["content"]
        return scripts.get(asked.removeprefix("Task "), FORECAST)(body)

    return script


def test_the_traffic_becomes_the_episode_and_the_request_is_passed_on_as_it_is(server, tmp_path):
    server.script = FORECAST
    fields = {"temperature": 0.4, "tool_choice": "auto", "vendor_field": [1]}
    with open_journal(tmp_path / "run") as journal:
        [episode] = play_codes(server, tmp_path, f"print(converse(**{fields}))", journal=journal)
    assert (episode.reward, episode.termination, episode.private) == (1, Termination.AGENT_STOP, True)
    said = [(message.role, message.content) for message in episode.messages]
    assert said == [
        ("system", "Be brief."),
        ("user", "Task t0"),
        ("assistant", ""),
        ("assistant", "Sunny in Oslo."),
    ]
    [call] = episode.calls
    assert (call.name, call.arguments, call.result, call.error) == (
        "weather",
        {"city": "Oslo"},
        "Sunny.",
        None,
    )
    assert (episode.completion_tokens, episode.command.output) == (14, "Sunny in Oslo.\n")
    briefing = opening_briefing(episode)
    assert (briefing.system, [tool.name for tool in briefing.tools]) == ("Be brief.", ["weather"])
    sent = server.requests[0]
    assert {key: sent[key] for key in sent.keys() - {"messages", "tools"}} == fields | {"model": MODEL}
    manifest = read_manifest(tmp_path / "run/manifest.json")
    assert (manifest.agent_sampling, manifest.serving.completion_tokens) == (({"temperature": 0.4},), 14)


def test_exit_codes_and_rewards(server, tmp_path):
    cases = {
        "ask()": 1,
        "ask(); sys.exit(1)": 0,
        "ask(); raise KeyError": 0,
        """ask(); write_result('{"reward": 0.25}')""": 0.25,
        """ask(); write_result('{"reward": 1}'); sys.exit(1)""": 1,
        "ask(); sys.exit(3)": "exited with code 3",
        """ask(); write_result('{"reward": 7}')""": "a reward from 0 to 1",
        "pass": "sent no request",
        "sys.exit(1)": "sent no request",
    }
    for episode, expected in zip(
        play_codes(server, tmp_path, *cases, concurrency=3), cases.values(), strict=True
    ):
        if isinstance(expected, str):
            assert episode.reward is None
            assert expected in episode.fault
        else:
            assert episode.reward == expected


def test_an_agent_that_crashes_on_what_the_model_said_has_failed(server, tmp_path):
    broken = says(None, ("weather", "{oops"))
    unknown = says(None, ("wether", {}))
    server.script = by_task(
        t0=in_turn(broken),
        t1=in_turn(broken),
        t2=in_turn(Raw(400, "This model's maximum context length is 8 tokens.")),
        t3=in_turn(Raw(500, "Failed to parse tool call arguments")),
        t4=in_turn(unknown, Raw(400, "the history is not valid")),
        t5=in_turn(says("Sun", finish="length")),
    )
    aborts = "try: converse()\nexcept ValueError: os._exit(101)"
    episodes = play_codes(server, tmp_path, None, aborts, None, None, None, None, concurrency=3)
    assert [episode.reward for episode in episodes] == [0] * 6
    assert [(episode.termination, list(episode.errors)) for episode in episodes] == [
        (Termination.AGENT_ERROR, [Channel.MALFORMED_CALL]),
        (Termination.AGENT_ERROR, [Channel.MALFORMED_CALL]),
        (Termination.CONTEXT_OVERFLOW, []),
        (Termination.AGENT_ERROR, [Channel.MALFORMED_CALL]),
        (Termination.AGENT_ERROR, [Channel.UNKNOWN_TOOL]),
        (Termination.CUT_OFF, []),
    ]


def test_a_fault_of_the_engine_is_never_the_models_and_a_private_run_does_not_quote_it(server, tmp_path):
    server.script = by_task(
        t1=in_turn(Raw(503, "busy with Task t1")),
        t2=in_turn(Raw(400, "response_format is not supported")),
        t3=in_turn(streams(delta(content="Sun"), done=False)),
        t4=in_turn(says("", finish="abort")),
    )
    swallows = "ask('t3', stream=True); write_result('{\"reward\": 0}')"
    _, *faulty = play_codes(server, tmp_path, None, None, None, swallows, None, concurrency=3)
    assert [episode.reward for episode in faulty] == [None] * 4
    assert "Task t1" not in faulty[0].fault
    assert "HTTP 503: busy with Task t1" in faulty[0].command.output
    assert "was refused" in faulty[1].fault
    assert "the stream ended before the reply did" in faulty[2].command.output


def test_an_endpoint_that_silently_cuts_the_prompt_is_noticed_and_an_agent_may_shorten_its_own(
    server, tmp_path
):
    def cuts(body):
        return FORECAST(body) | {"usage": {"prompt_tokens": 200 - turn_of(body), "completion_tokens": 7}}

    server.script = by_task(t1=cuts)
    shortens, cut = play_codes(server, tmp_path, "converse(); ask()", None)
    assert (shortens.reward, cut.reward, cut.prompt_cut) == (1, None, True)


def test_a_passing_fault_never_reaches_the_agent(server, tmp_path):
    faults = iter([Raw(0), Raw(429, "slow down")])
    server.script = lambda body: next(faults, None) or FORECAST(body)
    [episode] = play_codes(server, tmp_path, None)
    assert (episode.reward, len(episode.messages)) == (1, 4)


def test_a_retried_command_gives_the_model_no_second_try(server, tmp_path):
    first_replies, faults = itertools.count(), {"t0": 5, "t1": 5}

    def script(body):
        task = body["messages"][1]["content"][-2:]
        if turn_of(body) == 0:
            next(first_replies)
            return says(None, ("wether", {}))
        faults[task] -= 1
        return Raw(503, "down") if faults[task] >= 0 else says("Sunny.")

    server.script = script
    same, varying = play_codes(server, tmp_path, None, "converse(user=os.getpid())")
    assert (same.reward, same.errors, next(first_replies)) == (1, {Channel.UNKNOWN_TOOL: 1}, 2)
    assert (varying.reward, varying.final_fault) == (None, True)


def test_a_timeout_is_a_failure_and_no_process_outlives_its_episode(server, tmp_path, request):
    daemon = (
        "import subprocess, time\n"
        "child = subprocess.Popen(['sleep', '60'], start_new_session=True)\n"
        "print(child.pid, flush=True); ask()\n"
    )
    hangs = daemon + "try: time.sleep(60)\nfinally: print('torn down')"
    # A shell starts a background job with Ctrl-C ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)))
    ended, late = play_codes(server, tmp_path, daemon, hangs, command={"command_timeout": 4}, concurrency=2)
    assert (ended.reward, late.reward, late.termination) == (1, 0, Termination.TIMEOUT)
    assert (late.command.exit_code, "torn down" in late.command.output) == (None, True)
    for episode in (ended, late):
        assert not psutil.pid_exists(int(episode.command.output.split()[0]))


@pytest.mark.parametrize("server_froze", [False, True])
def test_an_agent_that_stops_waiting_has_failed_unless_the_server_froze(server, tmp_path, server_froze):
    released = threading.Event()
    pings = iter([Raw(503, "down")] * server_froze)

    def script(body):
        if body["messages"][0]["content"] == "Hi":
            return says("Hello.")
        server.probe = lambda body: next(pings, says("Hello."))
        released.wait(10)
        return says("Late.")

    server.script = script
    impatient = "post({'messages': [{'role': 'user', 'content': 'Slow'}]}, timeout=0.6)"
    [episode] = play_codes(server, tmp_path, impatient)
    released.set()
    # After an outage, the command is run again.
    assert (episode.reward, len(server.requests)) == (0, 1 + server_froze)


def test_commands_run_one_at_a_time_unless_concurrency_is_given(server, tmp_path):
    alone = "import time; os.mkdir('lock'); ask(); time.sleep(0.1); os.rmdir('lock')"
    assert [episode.reward for episode in play_codes(server, tmp_path, alone, alone, alone)] == [1, 1, 1]
    together = threading.Barrier(3, timeout=30)
    server.script = lambda body: says(f"{together.wait() >= 0} {body['messages'][0]['content']}")
    episodes = play_codes(server, tmp_path, *["ask(TASK['id'])"] * 3, concurrency=3)
    assert [episode.messages[-1].content for episode in episodes] == ["True t0", "True t1", "True t2"]


def test_options_fill_in_only_what_a_request_leaves_out(server, tmp_path):
    server.script = in_turn(says(None, ("weather", {"city": "Oslo"})))
    options = {"temperature": 0.9, "top_k": 5, "max_tokens": 50, "repair": "unknown_tool", "max_turns": 3}
    [episode] = play_codes(server, tmp_path, "converse(temperature=0)", **options)
    sent = server.requests[0]
    assert (sent["temperature"], sent["top_k"], sent["max_tokens"], "top_p" in sent) == (0, 5, 50, False)
    assert sent["messages"][0]["content"] == f"Be brief.\n\n{PROMPTS['unknown_tool']}"
    assert (episode.termination, episode.reward, len(server.requests)) == (Termination.MAX_TURNS, 0, 3)


def test_prompted_calls_look_native_to_the_agent(server, tmp_path):
    server.script = in_turn(
        says('<tool_call>{"name": "weather", "arguments": {"city": 7}}</tool_call>'), says("Sunny.")
    )
    refused = "post({'input': 'Hi', 'tools': TOOLS}, '/responses')"
    episode, other_api = play_codes(server, tmp_path, None, refused, tool_format="prompted")
    assert (episode.reward, episode.errors, "tools" in server.requests[0]) == (
        1,
        {Channel.BAD_ARGUMENTS: 1},
        False,
    )
    assert other_api.reward is None
    assert "only from Chat Completions" in other_api.fault


def test_the_engines_key_never_reaches_the_command(server, tmp_path, monkeypatch):
    key = "sk-of-the-engine-123"
    for name, value in {"OPENAI_API_KEY": key, "COPY": f"Bearer {key}", "OTHER_ARM": "sk-another"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_RUN_ID", "abc")
    monkeypatch.setenv("DATABASE_URL", "sqlite://")
    server.script = lambda body: says(f"You sent {key}.")
    code = "json.dump([dict(os.environ), ask(), ask(stream=True)], open('seen.json', 'w'))"
    play_codes(
        server, tmp_path, code, headers={"Authorization": f"Bearer {key}"}, key_variables=("OTHER_ARM",)
    )
    seen = (tmp_path / "seen.json").read_text()
    variables = json.loads(seen)[0]
    assert (key in seen, server.keys) == (False, {f"Bearer {key}"})
    assert variables.keys() & {"COPY", "OTHER_ARM", "MLFLOW_RUN_ID", "DATABASE_URL"} == {"DATABASE_URL"}


def test_a_key_works_only_in_its_own_episode(server, tmp_path):
    keeps = "ask(); open('key', 'w').write(os.environ['OPENAI_API_KEY'])"
    reuses = "ask(); os.environ['OPENAI_API_KEY'] = open('key').read(); sys.exit(ask()[0] != 401)"
    assert [episode.reward for episode in play_codes(server, tmp_path, keeps, reuses)] == [1, 1]


def test_a_failure_after_a_refusal_by_the_gateway_itself_is_not_the_models(server, tmp_path):
    judge_has_own_key = "ask(); os.environ['OPENAI_API_KEY'] = 'sk-own'; sys.exit(ask()[0] != 200)"
    carries_on = "status, _ = ask(tools=TOOLS, tool_choice='required'); ask(); sys.exit(status != 200)"
    _, *refused = play_codes(server, tmp_path, "ask()", judge_has_own_key, carries_on, tool_format="prompted")
    assert [episode.reward for episode in refused] == [None, None]
    assert ("lacks the key" in refused[0].fault, "tool_choice" in refused[1].fault) == (True, True)


JUDGED = "ask(); sys.exit('Good' not in ask('Grade it', model='judge')[1])"


def test_several_models_stop_the_run_until_the_agents_is_named(server, tmp_path):
    with pytest.raises(InputError, match=r"several models: 'big', 'judge'.*--agent-model"):
        play_codes(server, tmp_path, JUDGED)
    with pytest.raises(InputError, match=r"'judge'.*OPENAI_BASE_URL was not set"):
        play_codes(server, tmp_path, JUDGED, command={"agent_model": "big"})
    with pytest.raises(InputError, match=r"'small'.*OPENAI_BASE_URL was not set"):
        play_codes(server, tmp_path, "post({'model': 'small', 'input': 'x'}, '/embeddings')")
    assert [body["messages"][0]["content"] for body in server.requests] == ["Hi", "Hi"]


def test_other_models_go_where_they_went_before(server, tmp_path, monkeypatch):
    named = {"command": {"agent_model": "big"}}
    with ScriptedServer(lambda body: says("Good.")) as other:
        other.models = [{"id": "judge"}]
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-judge")
        judge_is_down = "ask(); sys.exit(ask(model='gone')[0] != 200)"
        judged, unjudged = play_codes(server, tmp_path, JUDGED, judge_is_down, **named)
    assert (judged.reward, [message.content for message in judged.messages]) == (1, ["Hi", "Done."])
    assert (other.keys, other.requests[0]["model"]) == ({"Bearer sk-of-the-judge"}, "judge")
    assert (unjudged.reward, "another model" in unjudged.fault) == (None, True)

    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(InputError, match="which is the model under test"):
        play_codes(server, tmp_path, JUDGED, **named)


def test_a_judge_may_be_asked_the_same_twice_at_once(server, tmp_path, monkeypatch):
    both_asked = threading.Barrier(2)

    def judge(body):
        both_asked.wait(30)
        return says("Good.")

    votes = (
        "from concurrent.futures import ThreadPoolExecutor; ask(); "
        "votes = ThreadPoolExecutor().map(lambda _: ask('Grade it', model='judge')[0], range(2)); "
        "sys.exit(list(votes) != [200, 200])"
    )
    with ScriptedServer(judge) as other:
        other.models = [{"id": "judge"}]
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        [episode] = play_codes(server, tmp_path, votes, command={"agent_model": "big"})
    assert (episode.reward, episode.fault) == (1, None)


def test_an_engine_that_is_gone_stops_the_run_and_the_command(server, tmp_path):
    def dies(body):
        server.probe = server.script = lambda body: Raw(0)
        return Raw(0)

    server.script = dies
    with pytest.raises(RunError, match="has stopped answering"):
        play_codes(server, tmp_path, "import time; ask(); time.sleep(600)")
