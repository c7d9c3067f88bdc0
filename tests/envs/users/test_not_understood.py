"""The count of turns that the scripted user did not understand, and the version of its rules."""

import pytest

from qagent_mlflow import gate
from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.analysis.manifest_diff import outdated_rules
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.summary import summarize_episodes
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.envs.users import scripted
from qagent_mlflow.play_rules import current_rules
from qagent_mlflow.report.table import rows
from tests.envs.users.library import HOLD, library
from tests.support.episodes import as_loaded, episode, manifest_of, play_all
from tests.support.server import in_turn, says


def summary(server, user, *texts):
    server.script = in_turn(*map(says, texts), says("Goodbye."))
    suite = DomainSuite(library(HOLD), AgentOptions(user=user))
    return summarize_episodes(
        play_all(server, [EpisodeJob("library", suite, *suite.tasks(0, 1), 0)], user=user)
    )


def test_the_table_shows_each_arms_count_and_none_where_there_is_no_scripted_user(server):
    runs = {
        "clear": summary(server, "scripted", "What is your card number?"),
        "garbled": summary(server, "scripted", "Wherefore art thou?", "Card number?", "Blorp the zib."),
        "solo": summary(server, "solo"),
    }
    [row] = [row for row in rows(runs)["library"] if row.measure == "user/not_understood"]
    assert row.cells() == ["0.00", "2.00 (+2.00)", "n/a"]


def played(simulator, rules):
    episodes = [episode(str(task), errors=[None]) for task in range(100)]
    manifest = manifest_of(episodes)
    suite = manifest.suites["suite"].model_copy(update={"user_simulator": simulator})
    rules = current_rules(suite, manifest.engine) if rules == "current" else rules
    suites = {"suite": suite.model_copy(update={"rules": rules})}
    return Run(simulator, episodes, as_loaded(manifest.model_copy(update={"suites": suites})))


@pytest.mark.parametrize("old_rules", [None, {"parser": 2, "user": 1}])
@pytest.mark.parametrize(
    ("then", "now", "verdict"),
    [
        ("scripted:1", f"scripted:{scripted.VERSION}", "INCONCLUSIVE"),
        ("llm:model:0", "llm:model:0", "INCONCLUSIVE"),
        ("solo", "solo", "PASS"),
        ("solo:scenario", "solo:scenario", "PASS"),
    ],
)
def test_a_run_with_the_first_user_gates_only_against_its_own_kind(old_rules, then, now, verdict):
    old = played(then, old_rules)
    assert gate(old, played(then, old_rules)).verdict == "PASS"
    assert gate(old, played(now, "current")).verdict == verdict
    assert bool(outdated_rules(old.manifest)) == (verdict != "PASS")
