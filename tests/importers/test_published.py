"""Public result files against an independent count of them, which lies beside them."""

from collections import Counter
from functools import cache

import pytest

from qagent_mlflow.store.sources import load_run
from tests.support.commands import PROJECT

FOLDER = PROJECT.parent / "shared" / "data" / "trajectories"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"the public result files are not in {FOLDER}")

# Suite, episodes, tasks, solved, errors, and solved at the budgets 1, 2, 3 and 5.
COUNTS = {
    "tau1_airline_gpt-4o": ("tau1_airline", 200, 50, 84, 73, [75, 82, 83, 84]),
    "tau1_retail_qwen3-8b-react": ("tau1_retail", 18, 18, 3, 13, [1, 2, 3, 3]),
    "tau2_airline_qwen2.5-7b-ollama": ("qagent_tau2_airline", 50, 50, 9, 79, [5, 8, 8, 9]),
    "tau2_airline_toolorchestra": ("qagent_tau2_airline", 50, 50, 28, 6, [27, 27, 28, 28]),
    "tau2_retail_gpt-4.1": ("qagent_tau2_retail", 40, 40, 34, 12, [29, 32, 34, 34]),
    "tau2_retail_gpt-4.1-sft": ("qagent_tau2_retail", 40, 40, 34, 23, [22, 29, 33, 34]),
    "tau2_telecom_gpt-4.1": ("qagent_tau2_telecom", 40, 40, 18, 0, [18, 18, 18, 18]),
    "tau2_telecom_solo_gpt-4.1_4trials": ("qagent_tau2_telecom", 20, 5, 16, 0, [16, 16, 16, 16]),
}


@cache
def run(name):
    return load_run(FOLDER / f"{name}.json")


def summary(name):
    return run(name).summary[COUNTS[name][0]]


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts(name):
    ((suite, found),) = run(name).summary.items()
    solved = round(found.success * found.episodes)
    at_budgets = [round(found.budget_curve[budget] * found.episodes) for budget in (1, 2, 3, 5)]
    errors = sum(found.errors.values())
    assert (suite, found.episodes, found.tasks, solved, errors, at_budgets) == COUNTS[name]
    assert found.unscored == 0


def test_the_published_pass_hat_k():
    expected = {1: 0.420, 2: 0.273, 3: 0.220, 4: 0.200}
    assert summary("tau1_airline_gpt-4o").pass_hat_k == pytest.approx(expected, abs=5e-4)


def test_few_errors_have_no_channel():
    errors = sum((Counter(summary(name).errors) for name in COUNTS), Counter())
    assert errors["other"] <= 0.05 * errors.total()


def test_what_each_file_shows():
    assert summary("tau1_retail_qwen3-8b-react").errors["unknown_tool"] == 2
    endings = Counter(episode.termination for episode in run("tau2_airline_qwen2.5-7b-ollama").episodes)
    assert (endings["empty_reply"], endings["error_budget"]) == (9, 1)
    messages = [message for episode in run("tau2_telecom_gpt-4.1").episodes for message in episode.messages]
    assert any(message.role == "user" and message.calls for message in messages)


@pytest.mark.parametrize(
    ("names", "tasks"),
    [
        (("tau2_retail_gpt-4.1", "tau2_retail_gpt-4.1-sft"), 40),
        (("tau2_airline_qwen2.5-7b-ollama", "tau2_airline_toolorchestra"), 50),
    ],
)
def test_two_files_of_one_domain_pair(names, tasks):
    first, second = ({(e.suite, e.task_id, e.task_hash) for e in run(name).episodes} for name in names)
    assert len({task_hash for *_, task_hash in first & second}) == tasks
