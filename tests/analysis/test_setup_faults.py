"""A broken set-up is told from a weak model by the baseline's first episodes."""

import pytest

from qagent_mlflow.analysis.setup_faults import diagnose_setup
from qagent_mlflow.errors import RunError
from qagent_mlflow.report.setup_faults import symptom_and_fix
from tests.support.episodes import episode, jobs, play_all
from tests.support.server import Raw, in_turn, reference_calls, says, shop_clerk

TASKS = {job.task.prompt: job.task for job in jobs(count=8)}


def first_call(body):
    return reference_calls(TASKS[body["messages"][1]["content"]])[0]


def number(body):
    return list(TASKS).index(body["messages"][1]["content"])


BROKEN = {
    "failed as malformed_call": lambda body: says('[TOOL_CALLS]find_order{"customer": "Ann"}'),
    "must be a JSON object": lambda body: says(None, (first_call(body)[0], '"{}"')),
    "is a required property": lambda body: says(None, (["find_order", "cancel_order"][number(body) % 2], {})),
    "failed as unknown_tool": lambda body: says(None, (f"tool{number(body)}<|channel|>commentary", {})),
    "does not fit in the context": lambda body: Raw(400, "prompt is too long"),
    "while the model was thinking": lambda body: says(None, reasoning="Hmm", finish="length"),
    "empty reply": lambda body: says(""),
}
WEAK = {
    "never calls": lambda body: says("I cannot help."),
    "rambles": lambda body: says("and so on " * 9, finish="length"),
    "guesses ids": lambda body: says(None, ("cancel_order", {"order_id": "A0"})),
    "invents many tools": lambda body: says(None, (f"tool{number(body)}", {})),
    "recovers": shop_clerk(mistakes=9),
    "loops in one task": lambda body: says("<tool_call>{") if number(body) == 0 else says("Done."),
    "errs in two ways": in_turn(*[says("<tool_call>{"), says(None, ("find_order", {}))] * 5),
}


@pytest.mark.parametrize("symptom", BROKEN)
def test_a_fault_of_the_set_up_is_named(server, symptom):
    server.script = BROKEN[symptom]
    assert symptom in symptom_and_fix(diagnose_setup(play_all(server, jobs(count=8))))[0]


@pytest.mark.parametrize("name", WEAK)
def test_a_weak_model_is_no_fault(server, name):
    server.script = WEAK[name]
    assert diagnose_setup(play_all(server, jobs(count=8))) is None


def test_episodes_that_cannot_be_scored_are_a_fault_in_the_servers_words(server):
    server.script = lambda body: Raw(400, "no such role")
    with pytest.raises(RunError, match="8 unscored: HTTP 400: no such role"):
        play_all(server, jobs(count=8))
    lost = [episode(str(task), reward=None, fault="HTTP 400: no such role") for task in range(8)]
    assert "no such role" in symptom_and_fix(diagnose_setup(lost))[0]
