import json

import pytest

from qagent_mlflow import load_run
from qagent_mlflow.analysis.error_rules import read_rules
from qagent_mlflow.analysis.summary import summarize_episodes
from qagent_mlflow.episode import UNKNOWN_TASK_HASH, read_episodes
from qagent_mlflow.errors import InputError
from tests.importers.tau_files import calls, imported, result, say, simulation, task, tau2


@pytest.fixture
def episodes(tmp_path):
    return lambda *simulations, **more: imported(tmp_path, tau2(*simulations, **more)).episodes


def channels(episode):
    return [call.error for call in episode.calls]


def missing(name):
    return result(name, f"Error: Tool '{name}' not found.", error=True)


def test_a_simulation(tmp_path):
    usage = {"prompt_tokens": 30, "completion_tokens": 4}
    played = simulation(
        say("user", "Where is it?", usage=usage),
        calls("assistant", "track") | {"usage": usage},
        result("track", "In Oslo"),
        say("assistant", "<think>Oslo.</think>It is in Oslo.", usage=usage),
        trial=2,
        seed=77,
        duration=1.5,
    )
    found = imported(tmp_path, tau2(played, max_errors=4))
    assert (found.format, found.model, found.user_simulator) == ("tau2", "small-4bit", "large")
    assert {each.labels["user_simulator"] for each in found.episodes} == {"large"}
    (episode,) = found.episodes
    assert (episode.key, episode.seed, episode.max_errors) == (("qagent_tau2_retail", "1", 2), 77, 4)
    assert (episode.prompt_tokens, episode.completion_tokens, episode.seconds) == (60, 8, 1.5)
    assert [(m.role, m.content, m.reasoning) for m in episode.messages] == [
        ("user", "Where is it?", None),
        ("assistant", "", None),
        ("assistant", "It is in Oslo.", "Oslo."),
    ]
    (call,) = episode.calls
    assert (call.name, call.arguments, call.result, call.error) == ("track", {"parcel": 7}, "In Oslo", None)


def test_a_solo_run_names_no_user_model(tmp_path):
    solo = tau2(simulation(), user_info={"implementation": "dummy_user", "llm": "never-called"})
    assert imported(tmp_path, solo).user_simulator == "solo"


def test_errors_come_from_results_flagged_or_not(episodes):
    (episode,) = episodes(
        simulation(
            say("user", "Error: order not found"),
            calls("assistant", "a", "b", "c", "d"),
            result("a", "Error: Order not found"),
            result("b", "The depot is on fire", error=True),
            result("c", "No Error here; coupon not found", error=False),
            say("assistant", "Error: I cannot"),
        )
    )
    assert channels(episode) == ["entity_not_found", "other", None, None]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("ids", "results"),
    [
        (["x", "y"], [result("y", "second"), result("x", "first")]),
        (["", ""], [result("", "first"), result("", "second")]),
    ],
)
def test_parallel_calls_get_their_own_results(episodes, ids, results, grouped):
    answers = [{"role": "tool", "tool_messages": results}] if grouped else results
    (episode,) = episodes(simulation(calls("assistant", "a", "b", ids=ids), *answers))
    assert [(call.name, call.result) for call in episode.calls] == [("a", "first"), ("b", "second")]


def test_an_error_counts_though_its_call_is_lost(episodes):
    lost = result("b", "Error: Order not found", requestor="user")
    (episode,) = episodes(simulation(result("a", "Error: Order not found"), lost))
    assert channels(episode) == ["entity_not_found", "user_side"]


def test_the_user_s_errors_are_its_own_and_spend_the_budget(episodes):
    (episode,) = found = episodes(simulation(calls("user", "wave"), missing("wave")))
    assert [(m.role, call.error) for m in episode.messages for call in m.calls] == [("user", "user_side")]
    curve = summarize_episodes(found)["qagent_tau2_retail"].budget_curve
    assert (curve[1], curve[2]) == (0, 1)


@pytest.mark.parametrize(
    ("domain", "channel"),
    [("telecom", "wrong_side_tool"), ("telecom-workflow", "wrong_side_tool"), ("retail", "unknown_tool")],
)
def test_the_phone_s_tools_are_the_user_s(episodes, domain, channel):
    played = simulation(calls("assistant", "toggle_wifi", "fix"), missing("toggle_wifi"), missing("fix"))
    assert channels(*episodes(played, domain=domain)) == [channel, "unknown_tool"]


def test_another_domain_s_user_tools_are_learnt_from_the_file(episodes):
    names = ("knock", "sign", "invented")
    expected = task(evaluation_criteria={"actions": [{"name": "sign", "requestor": "user"}]})
    first, _ = episodes(
        simulation(calls("assistant", *names), *map(missing, names)),
        simulation(calls("user", "knock", "invented"), result("knock", "Done"), missing("invented"), trial=1),
        domain="Parcel Post",
        tasks=[expected],
    )
    assert first.suite == "qagent_tau2_parcel_post"
    assert channels(first) == ["wrong_side_tool", "wrong_side_tool", "unknown_tool"]


@pytest.mark.parametrize(
    ("reason", "last", "reward", "expected"),
    [
        ("user_stop", "Bye", 0.5, ("user_stop", 0.5)),
        ("agent_stop", "Bye", 0.9999999, ("agent_stop", 1)),
        ("user_stop", "Bye", None, ("setup_fault", None)),
        ("too_many_errors", "", None, ("error_budget", 0)),
        ("max_steps", "", 0, ("max_turns", 0)),
        ("timeout", "", 0, ("max_turns", 0)),
        ("context_window_exceeded", "", None, ("context_overflow", 0)),
        ("agent_error", " ", 0, ("empty_reply", 0)),
        ("agent_error", "Hello", 0, ("agent_error", 0)),
        ("user_error", "Hello", 0, ("setup_fault", None)),
        ("unexpected_error", "Hello", 0, ("setup_fault", None)),
    ],
)
def test_endings(episodes, reason, last, reward, expected):
    (episode,) = episodes(simulation(say("assistant", last), reason=reason, reward=reward))
    assert (episode.termination, episode.reward) == expected


def test_a_reply_out_of_tokens(episodes):
    reply = say("assistant", "<think>Hm", raw_data={"choices": [{"finish_reason": "length"}]})
    (episode,) = episodes(simulation(reply, reason="agent_error", reward=0))
    assert (episode.termination, episode.messages[0].cut_off) == ("cut_off", True)


@pytest.mark.parametrize("reward", [None, 0])
def test_infrastructure_errors_are_unscored_and_never_dropped(episodes, reward):
    lost = simulation(reason="infrastructure_error", reward=reward, trial=1, info={"error": "Refused"})
    found = episodes(simulation(), lost | {"messages": None})
    summary = summarize_episodes(found)["qagent_tau2_retail"]
    assert (summary.episodes, summary.unscored) == (2, 1)
    assert found[1].fault == "tau2 reports infrastructure_error: Refused"


def test_episodes_missing_from_the_file_are_pointed_out(episodes, caplog):
    episodes(simulation())
    assert not caplog.text
    episodes(simulation(), num_trials=2, tasks=[task("1"), task("2")])
    assert "1 of its 4 planned episodes" in caplog.text


def test_a_task_s_hash_is_of_its_content(episodes, caplog):
    def digest(content):
        return episodes(simulation(), tasks=[content])[0].task_hash

    later_release = task(description={"notes": "Reworded"}, issues=[])
    later_release["user_scenario"]["persona"] = None
    assert digest(task()) == digest(later_release)
    assert digest(task()) != digest(task(wish="Lose my parcel."))
    assert digest(task("2")) == UNKNOWN_TASK_HASH
    assert "holds only the ids of 1 tasks" in caplog.text


def test_repeated_trials(episodes, caplog):
    first, rerun = simulation(id="a"), simulation(id="b", reward=0)
    found = episodes(first, first, rerun, simulation(trial=1), simulation(trial=None), simulation(trial=None))
    assert [(each.trial, each.reward) for each in found] == [(0, 1), (2, 0), (1, 1), (3, 1), (4, 1)]
    assert "Simulation 2 of" in caplog.messages[0]
    assert "Simulation 3 of" in caplog.messages[1]


def test_no_key_reaches_an_episode(tmp_path):
    stated, header, shown, labelled = "plainwords", "inheaders", "sk-" + "a1" * 12, "b2" * 10
    content = tau2(
        simulation(
            calls("assistant", "a"),
            result("a", f"Error: {stated} and {header} were refused"),
            say("user", f"Mine are {shown} and api_key={labelled}; card credit_card_1234567."),
        ),
        simulation(reason="infrastructure_error", trial=1, info={"error": f"Bad key {stated}, Bearer x9"}),
        agent_info={"llm": "http://me:pw@host/m", "llm_args": {"api_key": stated}},
        user_info={"llm_args": {"fallbacks": [{"extra_headers": {"Authorization": f"Bearer {header}"}}]}},
    )
    everything = repr(imported(tmp_path, content))
    assert [key for key in (stated, header, shown, labelled, "x9", "me:pw") if key in everything] == []
    assert "credit_card_1234567" in everything


def test_a_placeholder_for_a_key_is_not_masked_in_the_transcript(tmp_path):
    played = simulation(say("user", "Is there anything else?"))
    content = tau2(played, agent_info={"llm_args": {"api_key": "anything"}})
    assert imported(tmp_path, content).episodes[0].messages[0].content == "Is there anything else?"


def test_odd_values_survive_a_round_trip(episodes, tmp_path):
    deep = calls("assistant", "a")
    deep["tool_calls"][0]["arguments"] = json.loads("[" * 300 + "]" * 300)
    parts = [{"type": "text", "text": "Error: Order "}, {"type": "text", "text": "not found"}]
    found = episodes(simulation(say("user", "Half \ud83d"), deep, result("a", parts)))
    assert channels(*found) == ["entity_not_found"]
    (tmp_path / "episodes.jsonl").write_text(found[0].to_json())
    assert read_episodes(tmp_path / "episodes.jsonl") == found


def test_the_folder_layout(tmp_path):
    (tmp_path / "simulations").mkdir()
    for trial in (0, 1):
        (tmp_path / "simulations" / f"{trial}.json").write_text(json.dumps(simulation(trial=trial)))
    (tmp_path / "simulations" / "._0.json").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    index = tau2() | {"simulation_index": []}
    del index["simulations"]
    assert [episode.trial for episode in imported(tmp_path, index).episodes] == [0, 1]
    run = load_run(tmp_path)
    assert (run.name, [episode.trial for episode in run.episodes]) == (tmp_path.name, [0, 1])


def test_the_order_of_a_file_s_keys_does_not_matter(tmp_path):
    content = tau2(simulation())
    assert imported(tmp_path, dict(reversed(content.items()))) == imported(tmp_path, content)


def test_a_user_s_rules(tmp_path, caplog):
    (tmp_path / "rules.yaml").write_text(
        "- {contains: order not found, channel: bad_arguments}\n"
        "- {regex: ^DENIED, channel: rule_violation, any_result: true}\n"
        "- {contains: sold out, channel: rule_violation}\n"
    )
    results = result("a", "Error: Order not found"), result("b", "DENIED"), result("c", "Sold out")
    content = tau2(simulation(calls("assistant", *"abc"), *results))
    (episode,) = imported(tmp_path, content, read_rules(tmp_path / "rules.yaml")).episodes
    assert channels(episode) == ["bad_arguments", "rule_violation", None]
    (warning,) = caplog.messages
    assert "'sold out' matches only results" in warning


WHOLE = json.dumps(tau2(simulation()), indent=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n".join(WHOLE.split("\n")[:12]), "Line 12 of .*results.json is not complete JSON"),
        (f"{WHOLE}\n{WHOLE}", r"Line \d\d of .* follows a whole tau2 run"),
        ({"accuracy": 0.5}, "Line 1 of .* is not in a format"),
        (tau2(), "holds no simulations"),
        (tau2(simulation(), 7), "Simulation 2 of .* it is not a JSON object"),
        (tau2(simulation(reward=2)), "Simulation 1 of .*: reward_info.reward: "),
        (tau2(simulation(say("user", ""), say("robot", ""))), r"Simulation 1 of .*: messages\[1\].role: "),
        (tau2(simulation(reason="bored")), "Simulation 1 of .* termination_reason 'bored'"),
        (tau2(simulation() | {"messages": None}), "Simulation 1 of .* has no messages"),
        (tau2(simulation(), max_errors="many"), "results.json is not a tau2 result file: info.max_errors"),
        (WHOLE.replace('"Find my parcel."', "[" * 600 + "]" * 600), "too deeply nested"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_an_error_that_names_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, content)
