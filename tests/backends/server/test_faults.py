"""An endpoint's faults are retried, and never count against the model."""

import json
import threading
import time
from itertools import count, pairwise

import pytest

from qagent_mlflow import InputError, RunError, load_run
from qagent_mlflow.agent.journal import is_complete, open_journal
from qagent_mlflow.backends.server import hang_detection, http
from qagent_mlflow.io import text as files
from qagent_mlflow.io.spool import Spool
from qagent_mlflow.manifest import read_manifest
from tests.support.commands import run
from tests.support.episodes import CODE, TOOLS, episode, jobs, play, play_all, save
from tests.support.server import Raw, says, shop_clerk, turn_of

FAULTS = {
    "429": Raw(429, "slow down"),
    "503": Raw(503, "<html>busy</html>"),
    "reset": Raw(0),
    "garbage": Raw(200, b"\xff\x00{"),
    "no choices": Raw(200, '{"choices": []}'),
    "error with 200": Raw(200, '{"error": {"message": "upstream"}}'),
    "cut short": Raw(200, '{"choices"', {"Content-Length": 999}),
    "deep": Raw(200, "[" * 100_000),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_leaves_no_mark(server, fault):
    clerk, calls = shop_clerk(), count()
    server.script = lambda body: clerk(body) if next(calls) % 3 == 2 else FAULTS[fault]
    played = play(server)
    assert (played.success, played.errors.total(), len(server.requests)) == (True, 0, 9)


def test_retry_after_is_obeyed(server):
    times = []

    def script(body):
        times.append(time.monotonic())
        return says("Done.") if len(times) > 1 else Raw(429, "", {"Retry-After": "0.4"})

    server.script = script
    assert play(server).scored
    assert times[1] - times[0] >= 0.4


def counting(server, step):
    """Give the server vLLM's counters, which grow by this much at each reading."""
    tokens = count(1, step)
    server.metrics = lambda: f'vllm:generation_tokens_total{{engine="0"}} {next(tokens)}.0\n'


@pytest.mark.parametrize(("step", "requests"), [(0, 2), (1, 1)])
def test_a_hung_request_is_sent_again_and_one_that_is_generating_is_not(server, monkeypatch, step, requests):
    monkeypatch.setattr(hang_detection, "QUIET_SECONDS", 0.3)
    counting(server, step)
    again = threading.Event()

    def script(body):
        if len(server.requests) > 1:
            again.set()
        again.wait(2 if step else 60)
        return says("Done.")

    server.script = script
    assert (play(server).scored, len(server.requests)) == (True, requests)


def test_a_reply_that_outlasts_the_wait_is_not_sampled_again_even_by_a_resume(server, tmp_path):
    counting(server, 1)
    todo, clerk, over = jobs(count=2), shop_clerk(), threading.Event()
    server.script = lambda body: (todo[1].task.prompt in str(body) and over.wait(60)) or clerk(body)
    for _ in range(2):
        with open_journal(tmp_path) as journal:
            assert [each.scored for each in play_all(server, todo, journal, reply_timeout=1)] == [True, False]
    over.set()
    assert (sum(todo[1].task.prompt in str(body) for body in server.requests), is_complete(tmp_path)) == (
        1,
        True,
    )


def test_an_endpoint_that_stays_dead_stops_the_run_and_keeps_what_it_has(server, tmp_path):
    clerk = shop_clerk()

    def script(body):
        if len(server.requests) > 6:
            server.probe = lambda body: Raw(0)
            return Raw(0)
        return clerk(body)

    server.script = script
    with open_journal(tmp_path) as journal, pytest.raises(RunError, match="stopped answering") as caught:
        play_all(server, jobs(count=50), journal, concurrency=1)
    assert (caught.value.exit_code, len(server.requests)) == (4, 11)
    assert [each.success for each in load_run(tmp_path).episodes] == [True, True]


def test_the_cache_hit_rate_comes_from_the_servers_counters(server, tmp_path):
    def metrics():
        seen = len(server.requests)
        return (
            f"vllm:prefix_cache_queries_total {50 + 100 * seen}\nvllm:prefix_cache_hits_total {90 * seen}\n"
        )

    server.metrics = metrics
    with open_journal(tmp_path) as journal:
        play_all(server, jobs(count=2), journal)
    serving = read_manifest(tmp_path / "manifest.json").serving
    assert (serving.prefix_cache_hit_rate, serving.completion_tokens) == (0.9, 14)


@pytest.mark.parametrize("suite", [TOOLS, CODE, "qagent_retail", "qagent_telecom"])
@pytest.mark.parametrize("tool_format", ["native", "prompted"])
def test_each_request_extends_the_one_before(server, suite, tool_format):
    odd = '{ "b":1,  "a": "é" }'
    written = says(f'Hm. <tool_call>{{"name":"look",  "arguments": {odd}}}</tool_call>')
    call = says("Hm. ", ("look", odd)) if tool_format == "native" else written
    replies = iter([call, call, says("What is your name?"), call])
    server.script = lambda body: next(replies, says("Done."))
    play(server, suite, tool_format=tool_format, max_turns=5)
    assert len(server.requests) >= 3
    for before, after in pairwise(server.requests):
        assert json.dumps(after["messages"]).startswith(json.dumps(before["messages"])[:-1])
        assert json.dumps(after.get("tools")) == json.dumps(before.get("tools"))


def test_a_reply_over_the_limit_is_refused(server, monkeypatch):
    monkeypatch.setattr(http, "LARGEST_REPLY", 2**16)
    todo, clerk = jobs(count=2), shop_clerk()
    server.script = lambda body: says("x" * 2**17) if todo[1].task.prompt in str(body) else clerk(body)
    assert "over the limit" in play_all(server, todo)[1].fault


def test_a_tool_result_over_the_limit_is_the_set_ups_fault(server, monkeypatch):
    monkeypatch.setattr("qagent_mlflow.agent.dispatch.LONGEST_RESULT", 5)
    todo, clerk = jobs(count=2), shop_clerk()
    server.script = lambda body: clerk(body) if todo[1].task.prompt in str(body) else says("No.")
    assert "the result of find_order is over the limit" in play_all(server, todo)[1].fault


def test_deeply_nested_arguments_are_the_models_malformed_call(server):
    server.script = lambda body: (
        says("Done.") if turn_of(body) else says(None, ("find_order", '{"a":' * 5000 + "1" + "}" * 5000))
    )
    played = play(server)
    assert (played.errors, type(played).model_validate_json(played.to_json())) == (
        {"malformed_call": 1},
        played,
    )


def test_an_input_over_the_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "big.yaml").write_text("#" * 2**21)
    assert (
        "over the limit of 1 MiB"
        in run("qagent", "sweep", "--config", "big.yaml", cwd=tmp_path, expect=2).stderr
    )
    monkeypatch.setattr(files, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match=r"Line 1 .* over the limit"):
        load_run(save(tmp_path, [episode()]))


def test_a_large_run_is_read_back_whole_from_its_spool(tmp_path, monkeypatch):
    monkeypatch.setattr("qagent_mlflow.io.spool.HELD_CHARACTERS", 2000)
    episodes = [episode(str(number), errors=["other"]) for number in range(20)]
    found = load_run(save(tmp_path, episodes)).episodes
    assert isinstance(found, Spool)
    assert (list(found), found[-1], found[3:6]) == (episodes, episodes[-1], episodes[3:6])
