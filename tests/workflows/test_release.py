"""Two releases of a real model, from the first sweep to a tool call through the `openai` client."""

import json

import mlflow
import openai
import pytest

from qagent_mlflow import load_run
from tests.support.commands import run
from tests.support.episodes import TOOLS
from tests.support.versions import new_store, serving

pytestmark = pytest.mark.slow

GRANITE = "ibm-granite/granite-4.0-350m"
# Six tasks can show no more than this. The test is of the path, and not of the model.
POLICY = """
schema: 2
min_tasks: 6
max_baseline_cut_off: 50%
margins: {success: 90%}
warn_only: [budget/2, failure/wrong_write, incidence/malformed_call, incidence/unknown_tool, incidence/other,
  incidence/wrong_side_tool, incidence/bad_arguments, incidence/entity_not_found, incidence/rule_violation]
relative_margins: {success: off}
"""
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": CITY}
ASKED = {
    "messages": [{"role": "user", "content": "What is the weather in Oslo right now?"}],
    "tools": [{"type": "function", "function": WEATHER}],
}


def test_a_real_model_is_promoted_loaded_and_served_and_its_next_release_plays_no_baseline(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    with new_store(tmp_path) as store:

        def qagent(*words):
            return json.loads(
                run("qagent", *words, "--policy", "policy.yaml", "--json", cwd=tmp_path, **store).stdout
            )

        options = ["--model", GRANITE, "--backend", "hf", "--tasks", TOOLS, "--limit", 6, "--max-turns", 4]
        first = qagent("sweep", *options, "--precisions", "bf16,rtn8", "--register", "agent", "--traces", 0)
        gated = qagent("gate", "models:/agent@reference", first["versions"]["rtn8"], "--promote", "champion")
        assert (first["smallest_passing"], gated["verdict"], gated["promoted"]) == (
            "rtn8",
            "PASS",
            "champion",
        )

        # The reference points at the hub, and the champion holds its own weights.
        model = mlflow.pyfunc.load_model("models:/agent@reference")
        [call] = model.predict(ASKED)["choices"][0]["message"]["tool_calls"]
        model.get_raw_model().close()
        assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
            "get_weather",
            {"city": "Oslo"},
        )

        with serving("models:/agent@champion", cwd=tmp_path, **store) as url:
            chat = openai.OpenAI(base_url=url, api_key="unused").chat.completions
            message = chat.create(model="agent", **ASKED).choices[0].message
            [call] = message.tool_calls
            assert (call.function.name, json.loads(call.function.arguments)) == (
                "get_weather",
                {"city": "Oslo"},
            )
            result = {"role": "tool", "tool_call_id": call.id, "content": "17 degrees and raining"}
            answer = chat.create(
                model="agent", messages=[*ASKED["messages"], message, result], tools=ASKED["tools"]
            )
            assert "17" in answer.choices[0].message.content

        second = qagent(
            "sweep", "--baseline", "models:/agent@reference", "--precisions", "fp16", "--traces", 0
        )
        assert second["gates"]["fp16"]["earlier_candidates"] == 1
        assert not [each for each in second["gates"]["fp16"]["checks"] if each["name"].startswith("same")]
        stored, reused = (load_run(each["precisions"]["bf16"]["run_id"]).episodes for each in (first, second))
        assert list(reused) == list(stored)
