"""What a tau2 file states about its set-up and its failures. The files are made up."""

import json

import pytest

from qagent_mlflow import gate, load_run
from qagent_mlflow.report.gate import reasons

CANCEL = {"name": "cancel_pending_order", "arguments": {"order_id": "1"}}


def simulation(task, words, call=CANCEL, **reward_info):
    messages = [
        {"role": "assistant", "content": words, "tool_calls": [call]},
        {"role": "tool", "content": "ok"},
    ]
    return {
        "task_id": task,
        "termination_reason": "user_stop",
        "messages": messages,
        "reward_info": {"reward": 1} | reward_info,
    }


def save(path, simulations=None, listed=60, domain="retail", **changes):
    stated = {"agent": "llm_agent", "policy": "Be kind.", "max_steps": 200, "temperature": 0} | changes
    arguments = {"temperature": stated["temperature"], "api_base": path.name}
    document = {
        "info": {
            "max_steps": stated["max_steps"],
            "agent_info": {"implementation": stated["agent"], "llm_args": arguments},
            "environment_info": {"domain_name": domain, "policy": stated["policy"]},
        },
        "tasks": [{"id": task, "evaluation_criteria": {"actions": [CANCEL]}} for task in range(listed)],
        "simulations": simulations or [simulation(task, path.name) for task in range(60)],
    }
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"max_steps": 200.0, "temperature": 0.0, "policy": "Be kind.\r\n"}, "PASS", "Success stayed at"),
        ({"agent": "llm_agent_gt"}, "INCONCLUSIVE", "the agent implementation ('llm_agent_gt' against"),
        ({"policy": "Always agree."}, "INCONCLUSIVE", "the domain's policy"),
        ({"max_steps": 500}, "INCONCLUSIVE", "max_steps ('500' against '200')"),
        ({"temperature": 1}, "INCONCLUSIVE", "the agent's sampling"),
    ],
)
def test_files_that_state_another_set_up_do_not_pass(tmp_path, changes, verdict, reason):
    found = gate(save(tmp_path / "a.json"), save(tmp_path / "b.json", **changes))
    assert (found.verdict, reason in " ".join(reasons(found.decision))) == (verdict, True)


def test_files_that_both_ran_a_third_of_their_tasks_do_not_pass(tmp_path):
    found = gate(*(save(tmp_path / name, listed=180) for name in ("a.json", "b.json")))
    assert found.verdict == "INCONCLUSIVE"
    assert "only 60 of the 180 tasks" in " ".join(reasons(found.decision))


@pytest.mark.parametrize(
    ("domain", "causes"),
    [("retail", ["wrong_write", "missing_write", "not_told"]), ("my_shop", [None, None, "not_told"])],
)
def test_the_cause_of_a_failure_is_taken_from_the_checks_and_the_gold_actions(tmp_path, domain, causes):
    wrong, right = ({"reward": 0, "db_check": {"db_match": match}} for match in (False, True))
    simulations = [
        simulation(0, "", CANCEL | {"arguments": {"order_id": "2"}}, **wrong),
        simulation(1, "", {"name": "get_order_details", "arguments": {}}, **wrong),
        simulation(2, "", **right, communicate_checks=[{"info": "42", "met": False}]),
    ]
    run = load_run(save(tmp_path / "a.json", simulations, 3, domain))
    assert [each.failure and each.failure.cause for each in run.episodes] == causes
    [summary] = run.summary.values()
    assert ("failure/wrong_write" in summary.measures) == (domain == "retail")
