"""No retry or resume gives the model a second try, and no reply that a gateway made up is scored."""

import asyncio
import itertools
import sqlite3
import urllib.error

import pytest

from qagent_mlflow import evaluate, gate, load_config
from qagent_mlflow.envs.toolbox import Toolbox
from qagent_mlflow.envs.toolbox.crashes import ToolCrash
from tests.support.commands import PROJECT
from tests.support.episodes import TOOLS, jobs, play, play_all, save
from tests.support.manual import files_in, librarian
from tests.support.server import Raw, says, shop_clerk, turn_of
from tests.support.versions import new_store

NO_MODEL_RAN = says("") | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}


def library(folder, first_line):
    """The guide's domain, whose tool `renew` starts with this line."""
    for name, text in files_in(PROJECT / "docs/guides/own-tools.md").items():
        (folder / name).write_text(
            text.replace("    if book_id not in", f"    {first_line}\n    if book_id not in")
        )
    return str(folder / "library.py")


def invents_an_id_once():
    """A sampled model: it invents an id the first time that it is asked, and would not do so again."""
    asked = itertools.count()

    def script(body):
        if turn_of(body) == 2 and "Emma" in body["messages"][1]["content"] and next(asked) == 0:
            return says(None, ("renew", {"book_id": "B99", "card": "C-71"}))
        return librarian(body)

    return script


def renewal(result):
    return next(episode for episode in result.run.episodes if episode.task_id == "renew")


def test_a_tool_that_raises_on_the_models_arguments_is_a_failed_call(server, tmp_path):
    server.script = invents_an_id_once()
    tasks = library(tmp_path, 'state["books"][book_id]')
    with new_store(tmp_path):
        config = load_config(base_url=server.url, tasks=tasks, output="out", traces=0)
        for _ in range(2):
            played = renewal(evaluate(config))
            [call] = [call for call in played.calls if call.error]
            assert (played.reward, call.error, call.result) == (
                0,
                "entity_not_found",
                "Error: KeyError: 'B99'",
            )


def test_an_outage_after_a_mistake_is_unscored_and_a_resume_keeps_the_mistake(server, tmp_path):
    server.script = invents_an_id_once()
    (down := tmp_path / "down").touch()
    outage = f'if book_id == "B99" and Path({str(down)!r}).exists(): raise ConnectionError("refused")'
    with new_store(tmp_path):
        config = load_config(base_url=server.url, tasks=library(tmp_path, outage), output="out", traces=0)
        assert "ConnectionError" in renewal(evaluate(config)).fault
        down.unlink()
        played = renewal(evaluate(config))
    assert (played.reward, [call.error for call in played.calls]) == (0, [None, "entity_not_found"])


@pytest.mark.parametrize(
    ("error", "channel"),
    [
        (KeyError("B99"), "entity_not_found"),
        (FileNotFoundError(2, "No such file", "books/B99"), "entity_not_found"),
        (urllib.error.HTTPError("", 404, "Not Found", {}, None), "entity_not_found"),
        (ValueError("invalid literal for int(): 'B99'"), "other"),
        (sqlite3.OperationalError("no such table: B99"), "other"),
        (sqlite3.OperationalError("database is locked"), None),
        (urllib.error.HTTPError("", 503, "Unavailable", {}, None), None),
        (FileNotFoundError(2, "No such file", "settings.ini"), None),
        (ConnectionRefusedError(), None),
        (ModuleNotFoundError("No module named 'crm'"), None),
    ],
)
def test_only_an_exception_that_the_arguments_can_cause_is_the_models(error, channel):
    result = ToolCrash("renew", {"book_id": "B99"}, error).as_failed_call()
    assert (result and result.error) == channel


def test_a_retry_after_a_servers_fault_goes_on_from_the_replies_so_far(server):
    clumsy, careful, asked = shop_clerk(mistakes=1), shop_clerk(), itertools.count()

    def script(body):
        number = next(asked)
        if number == 1:
            return Raw(400, "The gateway lost its route.")
        return (careful if number and not turn_of(body) else clumsy)(body)

    server.script = script
    assert [call.error for call in play(server).calls] == ["unknown_tool", None, None]


def test_a_reply_for_which_no_model_ran_is_asked_again(server):
    clerk, asked = shop_clerk(), itertools.count()
    server.script = lambda body: NO_MODEL_RAN if next(asked) % 2 == 0 else clerk(body)
    assert play(server).reward == 1


def test_a_gateway_that_keeps_answering_for_no_model_decides_nothing(server, tmp_path):
    todo, clerk = jobs(count=60), shop_clerk(last_words="All done.")
    dropped = {job.task.prompt for job in todo[::3]}
    server.script = lambda body: NO_MODEL_RAN if body["messages"][1]["content"] in dropped else clerk(body)
    gateway = play_all(server, todo)
    assert [episode.scored for episode in gateway].count(False) == 20
    server.script = shop_clerk()
    runs = save(tmp_path / "gateway", gateway), save(tmp_path / "direct", play_all(server, todo))
    assert gate(*runs).verdict == gate(*reversed(runs)).verdict == "INCONCLUSIVE"


def test_a_models_own_empty_reply_is_still_scored(server):
    server.script = lambda body: says("")
    assert play(server, TOOLS).reward == 0


@pytest.mark.parametrize(
    ("returned", "channel"),
    [
        ({"error": "No such book.", "code": 404}, "other"),
        ({"isError": True, "content": []}, "other"),
        ("Error: no such book.", "other"),
        ({"error": None}, None),
        ({"job": "J1", "error": "The printer jammed."}, None),
        ("Errors in this book: none.", None),
    ],
)
def test_a_tool_that_returns_its_error_has_failed_too(returned, channel):
    def look(state):
        """Look."""
        return returned

    assert asyncio.run(Toolbox([look]).run_for_agent({}, "look", {})).error == channel
