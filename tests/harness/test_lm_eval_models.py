"""qagent's tasks under lm-eval's own CLI and `simple_evaluate`, with its own model classes."""

import json

import pytest
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

from qagent_mlflow import Episode, InputError, load_run
from tests.support.commands import PROJECT, run
from tests.support.episodes import CODE, SMALL_MODEL, TOOLS, jobs
from tests.support.server import MODEL, Raw, shop_clerk


def stock(server, qagent=None, model="local-chat-completions", **arguments):
    model_args = {"model": MODEL, "base_url": f"{server.url}/chat/completions", "num_concurrent": 8}
    metadata = model_args | {"api_key": "hunter2hunter2"} | ({"qagent": qagent} if qagent else {})
    manager = TaskManager(include_path=str(PROJECT / "tasks"), include_defaults=False, metadata=metadata)
    model_args = model_args if model == "local-chat-completions" else {}
    return simple_evaluate(
        model=model, model_args=model_args, tasks=[TOOLS], task_manager=manager, **arguments
    )


@pytest.fixture(autouse=True)
def no_machine_survey(monkeypatch):
    """lm-eval spends seconds on listing the installed packages for its results file."""
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)


@pytest.mark.slow
def test_a_real_model_plays_whole_episodes_through_the_stock_cli(tmp_path):
    done = run(
        "lm_eval",
        *("--model", "hf", "--model_args", f"pretrained={SMALL_MODEL},dtype=float32", "--device", "cpu"),
        *("--include_path", PROJECT / "tasks", "--tasks", f"{TOOLS},{CODE}", "--limit", 2, "--batch_size", 4),
        *("--log_samples", "--output_path", "out", "--metadata", '{"qagent": {"max_errors": 2}}'),
        cwd=tmp_path,
    )
    assert "errors/unknown_tool" in done.stdout
    [file] = tmp_path.glob(f"out/*/samples_{TOOLS}_*.jsonl")
    samples = [json.loads(line) for line in file.read_text().splitlines()]
    episodes = [Episode.model_validate_json(sample["filtered_resps"][0]) for sample in samples]
    assert [episode.task_hash for episode in episodes] == [job.task.hash for job in jobs(count=2)]
    assert [sample["success"] for sample in samples] == [episode.reward for episode in episodes]
    solved = next(episode for episode in episodes if episode.success)
    assert [call.name for call in solved.calls] == ["find_order", solved.task_id.split("-")[0] + "_order"]


def test_simple_evaluate_takes_the_seed_trials_sampling_and_an_output_folder(server, tmp_path):
    server.script = shop_clerk(seed=7, mistakes=2)
    options = {"trials": 2, "output": str(tmp_path)}
    results = stock(
        server, options, limit=3, fewshot_random_seed=7, gen_kwargs="temperature=0.2,max_gen_toks=99"
    )
    metrics = results["results"][TOOLS]
    assert [metrics[f"{name},none"] for name in ("success", "budget/2", "errors/unknown_tool")] == [1, 0, 2]
    assert {(body["temperature"], body["max_tokens"]) for body in server.requests} == {(0.2, 99)}
    assert load_run(tmp_path).summary[TOOLS].episodes == 6
    assert "hunter2" not in str(results["configs"])
    assert server.keys == {None}


def test_qagents_key_goes_before_openais(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    monkeypatch.setenv("QAGENT_API_KEY", "for-this-one")
    stock(server, limit=1)
    assert server.keys == {"Bearer for-this-one"}


@pytest.mark.parametrize(
    ("selection", "numbers"),
    [
        ({}, range(48)),
        ({"limit": 60}, range(60)),
        ({"limit": 0.25}, range(12)),
        ({"samples": {TOOLS: [1, 5]}}, [1, 5]),
    ],
)
def test_limit_and_samples_choose_the_tasks(server, selection, numbers):
    samples = stock(server, **selection)["samples"][TOOLS]
    assert [int(sample["doc"]["task_id"].split("-")[1]) for sample in samples] == list(numbers)


def test_an_unscored_episode_is_counted_and_enters_no_rate(server):
    clerk, doomed = shop_clerk(), jobs()[0].task.prompt
    server.script = lambda body: Raw(400) if doomed in str(body) else clerk(body)
    metrics = stock(server, limit=3)["results"][TOOLS]
    assert (metrics["success,none"], metrics["unscored,none"]) == (1, 1)


def test_lm_evals_caches_bring_back_nothing_stale(server, tmp_path):
    cached = {"limit": 1, "use_cache": str(tmp_path / "cache"), "cache_requests": True}
    stock(server, gen_kwargs="max_gen_toks=50", **cached)
    stock(server, gen_kwargs="max_gen_toks=60", **cached)
    assert [body["max_tokens"] for body in server.requests] == [50, 60]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"qagent": {"trails": 2}}, "did you mean trials"),
        ({"gen_kwargs": "num_beams=4"}, "num_beams"),
        ({"system_instruction": "Be nice."}, "own system prompt"),
        ({"model": "dummy"}, "cannot run on this DummyLM"),
    ],
)
def test_what_would_be_ignored_is_refused(server, arguments, message):
    with pytest.raises(InputError, match=message):
        stock(server, limit=1, **arguments)
