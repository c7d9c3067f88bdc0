"""The user that a model plays, through the real runner, with a scripted server on each side."""

import pytest

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.episode import Channel, Termination
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import MANIFEST_FILE
from qagent_mlflow.manifest import read_manifest
from tests.envs.users.library import FROZEN, HOLD, library
from tests.support.episodes import play_all
from tests.support.server import Raw, ScriptedServer, in_turn, says

CUSTOMER = "customer-model"
OPENING = says("Cancel my hold.")
STOP = says("###STOP###")
CANCEL = says(None, ("cancel_hold", {"title": "Emma"}))


@pytest.fixture
def simulator():
    with ScriptedServer(in_turn(OPENING, STOP)) as running:
        running.models = [{"id": CUSTOMER}]
        yield running


def play(server, simulator, *tasks, journal=None, **options):
    if simulator:
        options = {"user_model": CUSTOMER, "user_base_url": simulator.url} | options
    suite = DomainSuite(library(*tasks), AgentOptions(**options))
    jobs = [EpisodeJob("library", suite, task, 0) for task in suite.tasks(0, len(tasks))]
    return play_all(server, jobs, journal, **options)


def users_words(episode):
    return [message.content for message in episode.messages if message.role == "user"]


def test_its_tools_change_the_state_and_stay_hidden_from_the_agent(server, simulator):
    simulator.script = in_turn(says("Stuck."), says(None, ("restart_reader", {})), says("Better."), STOP)
    server.script = in_turn(says("Turn it off and on."), says("Good."))
    [episode] = play(server, simulator, FROZEN)
    assert (episode.reward, episode.termination) == (1, Termination.USER_STOP)
    assert [call.result for call in episode.messages[3].calls] == ["The reader has restarted."]
    assert simulator.requests[2]["messages"][-1]["content"] == "The reader has restarted."
    assert "restart" not in str(server.requests)


def test_each_of_its_failed_calls_is_user_side_and_spends_the_budget(server, simulator):
    calls = [("charge_reader", {}), ("cancel_hold", {"title": "Emma"}), ("restart_reader", "{oops")]
    simulator.script = in_turn(OPENING, says(None, *calls), says("No luck."), STOP)
    [spent] = play(server, simulator, HOLD, max_errors=3)
    assert [call.error for call in spent.messages[-1].calls] == [Channel.USER_SIDE] * 3
    assert (spent.termination, spent.reward) == (Termination.ERROR_BUDGET, 0)
    [within] = play(server, simulator, HOLD, max_errors=4)
    assert (within.termination, within.reward) == (Termination.USER_STOP, 0)


def test_endless_failing_calls_end_at_the_budget(server, simulator):
    simulator.script = in_turn(OPENING, says(None, ("charge_reader", {})))
    [episode] = play(server, simulator, HOLD)
    assert episode.termination == Termination.ERROR_BUDGET


@pytest.mark.parametrize("answer", ["Yes, go ahead.", "Please do.", "That's right, thanks!"])
def test_a_stop_in_the_breath_of_an_answer_waits_for_the_agent(server, simulator, answer):
    simulator.script = in_turn(OPENING, says("4471. ###STOP###"), says(f"{answer} ###STOP###"), STOP)
    server.script = in_turn(says("Your card?"), says("Shall I cancel it?"), CANCEL, says("Done."))
    [episode] = play(server, simulator, HOLD)
    assert users_words(episode) == ["Cancel my hold.", "4471.", answer, "###STOP###"]
    assert episode.reward == 1


@pytest.mark.parametrize(("words", "turns"), [("No, thanks.", 1), ("Yes, that's all.", 1), ("Yes.", 4)])
def test_a_farewell_is_not_held_and_nothing_is_held_for_ever(server, simulator, words, turns):
    simulator.script = in_turn(OPENING, says(f"{words} ###STOP###"))
    server.script = in_turn(says("Shall I cancel it?"))
    [episode] = play(server, simulator, HOLD)
    assert (episode.termination, len(server.requests)) == (Termination.USER_STOP, turns)


def test_an_empty_message_is_asked_for_again_and_never_reaches_the_agent(server, simulator):
    def silent_until_reminded(body):
        reminded = "must not be empty" in body["messages"][-1]["content"]
        return in_turn(OPENING, says("Yes."), STOP)(body) if reminded else says(" ")

    simulator.script = silent_until_reminded
    server.script = in_turn(says("Shall I?"), CANCEL, says("Done."))
    [episode] = play(server, simulator, HOLD)
    assert (users_words(episode), episode.reward) == (["Cancel my hold.", "Yes.", "###STOP###"], 1)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (Raw(400, "bad request"), "the user model failed: HTTP 400"),
        (Raw(0), "the user model failed"),
        (Raw(400, "maximum context length is 8"), "ran out of tokens or context"),
        (says("I was about to", finish="length"), "ran out of tokens or context"),
        (says(""), "empty messages"),
        (says(None, ("restart_reader", {})), "says nothing"),
        (STOP, "before it began"),
    ],
)
def test_a_failing_simulator_leaves_its_episode_unscored_and_the_run_goes_on(
    server, simulator, answer, fault
):
    healthy = simulator.script
    simulator.script = lambda body: answer if FROZEN.request in str(body["messages"][0]) else healthy(body)
    server.script = in_turn(CANCEL, says("Done."))
    lost, kept = play(server, simulator, FROZEN, HOLD)
    assert (lost.reward, lost.termination, kept.reward) == (None, Termination.SETUP_FAULT, 1)
    assert fault in lost.fault


def test_a_simulator_that_cannot_start_is_named_with_its_own_flags(server, simulator):
    with pytest.raises(InputError, match=f"The user model .* Set --user-model to .*{CUSTOMER}"):
        play(server, simulator, HOLD, user_model="other")
    simulator.probe = lambda body: Raw(400, "no parser") if "tools" in body else says("Hello.")
    with pytest.raises(InputError, match=r"Start it with a tool parser\.$"):
        play(server, simulator, HOLD)
    simulator.probe = lambda body: Raw(401, "who are you")
    with pytest.raises(InputError, match="QAGENT_USER_API_KEY"):
        play(server, simulator, HOLD)
    assert not server.requests


def test_it_has_its_own_key_and_is_greedy_whatever_the_agent_is(server, simulator, monkeypatch):
    monkeypatch.setenv("QAGENT_API_KEY", "the-agents")
    monkeypatch.setenv("OPENAI_API_KEY", "anyones")
    monkeypatch.delenv("QAGENT_USER_API_KEY", raising=False)
    play(server, simulator, HOLD, temperature=0.9)
    assert simulator.keys == {None}
    monkeypatch.setenv("QAGENT_USER_API_KEY", "the-users")
    play(server, simulator, HOLD, temperature=0.9)
    assert (simulator.keys, server.keys) == ({None, "Bearer the-users"}, {None})
    assert {request["temperature"] for request in simulator.requests} == {0}


@pytest.mark.parametrize(
    ("user", "recorded"), [("auto", "scripted:"), ("solo", "solo"), ("llm", f"llm:{CUSTOMER}:")]
)
def test_the_manifest_names_the_user(server, simulator, tmp_path, user, recorded):
    play(server, simulator if user == "llm" else None, HOLD, journal=Journal(tmp_path), user=user)
    assert read_manifest(tmp_path / MANIFEST_FILE).suites["library"].user_simulator.startswith(recorded)
    assert {request["messages"][0]["content"][:16] for request in server.requests} == {"Ask for the card"}


def test_a_run_does_not_resume_with_another_user(server, simulator, tmp_path):
    play(server, simulator, HOLD, journal=Journal(tmp_path))
    with pytest.raises(InputError, match="user_simulator"):
        play(server, None, HOLD, journal=Journal(tmp_path))


@pytest.mark.parametrize("given", ["user", "user_model", "user_base_url"])
def test_the_model_under_test_never_fills_in_for_a_missing_flag(server, given):
    value = {"user": "llm", "user_model": CUSTOMER, "user_base_url": server.url}[given]
    with pytest.raises(InputError, match="Pass both --user-model and --user-base-url"):
        play(server, None, HOLD, **{given: value})
