"""A real `llama-server` on a GGUF file that is made here, with weights that make it say one word."""

import asyncio
import json
import re
import subprocess
import time
from dataclasses import replace

import psutil
import pytest

from qagent_mlflow import RunError, load_config, load_run
from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.formats import tagged_text
from qagent_mlflow.agent.protocols import Overflow, Turn
from qagent_mlflow.backends.chat.messages import PROBE_TOOL, probe_request
from qagent_mlflow.backends.server.endpoint import Endpoint
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.plan.arms import plan_evaluation
from tests.backends.server.asking import replies, request
from tests.support.commands import BIN, artifacts, environment, run, runs_by_name
from tests.support.episodes import TOOLS
from tests.support.gguf_models import ANSWER, TEMPLATE, needs_llamacpp, write_gguf

pytestmark = [needs_llamacpp, pytest.mark.usefixtures("cache")]

# Several threads that wait for each other are very slow beside other tests.
ONE_THREAD = "--threads 1"


def started(file, folder, precision=None, args="", **options):
    config = load_config(model=str(file), tasks=TOOLS, llamacpp={"args": f"{ONE_THREAD} {args}"}, **options)
    [arm] = plan_evaluation(config, precision).arms
    return arm.backend.start(arm, folder)


def ask(model, *texts):
    async def work():
        async with model.connect(load_config()) as engine:
            requests = (replace(probe_request(()), turns=(Turn("user", text),)) for text in texts)
            return engine, [await model.reply(request) for request in requests]

    return run_blocking(work())


def test_each_slot_has_the_whole_context_and_an_endpoint_reveals_its_stack(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_N_PREDICT", "0")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "llama.cpp").mkdir()
    # Only newer builds read this file.
    (tmp_path / "llama.cpp" / "config.ini").write_text("[*]\nreverse-prompt = Par\napi-key = another\n")
    monkeypatch.setenv("LLAMA_API_KEY", "a-key-that-qagent-does-not-send")
    file = write_gguf(tmp_path / "tiny.gguf")
    with started(file, tmp_path, "q8_0-kvq8_0", context_length=1024, concurrency=3) as tested:
        engine, (fits, too_long) = ask(tested.model, "x" * 900, "x" * 1100)
        revealed, _ = ask(ServerModel(Endpoint(tested.model.endpoint.url), None))
    assert (fits.content, too_long, tested.concurrency) == (ANSWER, Overflow(), 3)
    assert (engine.backend, engine.kv_cache_dtype, engine.tool_format) == ("llamacpp", "q8_0", "native")
    assert (revealed.context_length, revealed.chat_template_hash) == (1024, content_hash(TEMPLATE))
    assert revealed.version
    assert float(revealed.revealed["bits_per_weight"]) == tested.weights.quantization["bits_per_weight"]


def test_a_prompt_that_all_episodes_share_is_read_once_and_not_once_for_each_slot(tmp_path):
    shared, slots = "x" * 800, 4
    with started(write_gguf(tmp_path / "tiny.gguf"), tmp_path, concurrency=slots) as tested:

        async def play():
            async with tested.model.connect(load_config()):
                turns = [(Turn("user", f"{shared} {task}"),) for task in range(slots)]
                requests = [replace(probe_request(()), turns=first) for first in turns]
                answers = await asyncio.gather(*map(tested.model.reply, requests))
                return answers, await tested.model.cache_use()

        answers, (cached, sent) = run_blocking(play())
    assert [answer.content for answer in answers] == [ANSWER] * slots
    assert len(shared) < sent - cached < 1.5 * len(shared)


def test_finished_episodes_may_take_no_more_memory_than_the_slots(tmp_path):
    with started(write_gguf(tmp_path / "tiny.gguf"), tmp_path, concurrency=2, context_length=1024):
        [limit] = re.findall(r"size limit: (\d+) MiB", (tmp_path / "llamacpp.log").read_text())
    assert 0 < int(limit) < 10


def test_a_template_prints_the_same_date_on_every_day(tmp_path):
    dates = "{{ strftime_now('%d %B %Y') }}/{{ date_string }}/"
    with started(write_gguf(tmp_path / "tiny.gguf", template=dates + TEMPLATE), tmp_path) as tested:

        async def prompt():
            async with tested.model.connect(load_config()) as engine:
                body = {"messages": [{"role": "user", "content": "Hi"}]}
                return engine, await tested.model.client.document("/apply-template", body)

        engine, rendered = run_blocking(prompt())
    assert rendered["prompt"].startswith("01 July 2025/01 Jul 2025/<|im_start|>user")
    assert engine.template_date == "2025-07-01"


@pytest.mark.parametrize(
    ("values", "args", "message"),
    [
        ({"architecture": "unheard-of"}, "", "llama.cpp (that )?is older than the model"),
        ({}, "--no-such-flag", "invalid argument: --no-such-flag\nCheck llamacpp.args"),
    ],
)
def test_a_server_that_cannot_start_gives_the_cause_and_the_fix(tmp_path, values, args, message):
    with (
        pytest.raises(RunError, match=message),
        started(write_gguf(tmp_path / "t.gguf", **values), tmp_path, args=args),
    ):
        pass


@pytest.mark.slow
def test_a_server_that_is_killed_in_mid_run_is_restarted_and_no_episode_is_lost(tmp_path):
    write_gguf(tmp_path / "tiny.gguf")
    flags = [
        "--model",
        "tiny.gguf",
        "--tasks",
        TOOLS,
        "--limit",
        "40",
        "--concurrency",
        "2",
        "--output",
        "out",
    ]
    command = [BIN / "qagent", "evaluate", *flags, f"--llamacpp-args={ONE_THREAD} --no-cache-prompt"]
    episodes = tmp_path / "out" / "episodes.jsonl"
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE, text=True
    ) as qagent:
        while qagent.poll() is None and not (episodes.exists() and episodes.stat().st_size):
            time.sleep(0.01)
        [server] = [
            each for each in psutil.Process(qagent.pid).children(True) if each.name() == "llama-server"
        ]
        server.kill()
        played = episodes.read_text().count("\n")
        messages = qagent.communicate()[1]
    assert (qagent.returncode, played < 40) == (0, True), messages
    assert "was killed (SIGKILL" in messages
    result = load_run(tmp_path / "out")
    assert (len(result.episodes), result.manifest.unscored, result.manifest.finished) == (40, 0, True)
    assert not sum(result.summary[TOOLS].errors.values())
    [tracked] = runs_by_name(tmp_path).values()
    assert artifacts(tracked)["llamacpp.log"].read_text().count("$ llama-server") == 2


def test_a_sweeps_gguf_versions_are_gated_and_downloaded(tmp_path):
    write_gguf(tmp_path / "tiny-f16.gguf")
    flags = ["--model", "tiny-f16.gguf", "--tasks", TOOLS, "--limit", 2, "--traces", 0, "--register", "agent"]
    done = run(
        "qagent",
        "sweep",
        *flags,
        "--precisions",
        "fp16,q8_0-kvq4_0",
        f"--llamacpp-args={ONE_THREAD}",
        cwd=tmp_path,
    )
    assert "The stack of q8_0-kvq4_0 differs in KV cache (q4_0 against float16)." in done.stdout
    gated = run(
        "qagent", "gate", "models:/agent@reference", "models:/agent/2", "--json", cwd=tmp_path, expect=3
    )
    assert [each["part"] for each in json.loads(gated.stdout)["stack_differences"]] == ["weights", "KV cache"]
    run("qagent", "download", "models:/agent/2", "copy", cwd=tmp_path)
    [copy] = (tmp_path / "copy").rglob("*.gguf")
    assert copy.read_bytes() == next(tmp_path.glob("cache/checkpoints/*/tiny-q8_0.gguf")).read_bytes()


def test_a_streamed_reply_equals_the_whole_one_and_a_refused_field_is_named(tmp_path):
    forced = {"grammar": 'root ::= "Grüße, \\n\\n  東京 "'}
    with started(write_gguf(tmp_path / "tiny.gguf"), tmp_path, context_length=1024) as tested:
        whole, streamed, too_long, refused = replies(
            tested.model,
            request(tools=(), **forced),
            request(tools=(), stream=True, **forced),
            request("x" * 1100, stream=True),
            request(stream=True, tool_choice="sometimes"),
        )
    assert whole.content.startswith("Grüße, \n\n  東京")
    assert streamed == whole.model_copy(update={"streamed": True})
    assert (too_long, refused.refused_fields) == (Overflow(), ("tool_choice",))


def test_a_choice_of_one_tool_has_no_effect_and_is_named(tmp_path):
    choice = {"type": "function", "function": {"name": PROBE_TOOL.name}}
    with started(write_gguf(tmp_path / "tiny.gguf"), tmp_path) as tested:
        [reply] = replies(tested.model, request(tool_choice=choice))
    assert (reply.content, reply.calls, reply.ignored_fields) == (ANSWER, (), ("tool_choice",))


def test_a_streamed_call_equals_the_whole_one(tmp_path):
    calls = [tagged_text(PROBE_TOOL.name, {"station": station}) for station in ("Oslo", "Rome")]
    text = "\n".join(calls).replace("<tool_call>", "<tool_call>\n").replace("</", "\n</")
    # The model says this text in pieces, so that the server parses it as it grows.
    pieces = re.findall("(?s).{1,13}", text)
    with started(write_gguf(tmp_path / "tiny.gguf", says=pieces), tmp_path) as tested:
        found = replies(tested.model, request(), request(stream=True))
    assert [reply.streamed for reply in found] == [False, True]
    for reply in found:
        assert [call.arguments for call in reply.calls] == [{"station": "Oslo"}, {"station": "Rome"}]
        assert (reply.content, reply.completion_tokens) == ("", found[0].completion_tokens)
