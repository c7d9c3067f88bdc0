import asyncio
import sqlite3
import threading
import time
from contextlib import closing, suppress
from datetime import date
from decimal import Decimal

import pytest

from qagent_mlflow.envs.toolbox import NotFound, Toolbox
from qagent_mlflow.envs.toolbox.schema_tool import SchemaTool
from qagent_mlflow.errors import SetupFault


def look(state):
    return state


def test_a_result_may_hold_what_json_has_no_type_for():
    result = {"due": date(2026, 1, 2), "fee": Decimal("1.50"), "tags": {"b", "a"}}
    text = Toolbox([look]).call(result, "look", {}).result
    assert text == '{"due": "2026-01-02", "fee": "1.50", "tags": ["a", "b"]}'


def test_a_result_that_cannot_be_shown_is_the_set_ups_fault():
    with pytest.raises(SetupFault, match="the tool look crashed"):
        Toolbox([look]).call(object(), "look", {})


def test_a_tool_cannot_change_the_arguments_of_the_call():
    def place(state, order: dict):
        order["items"].append("bag")
        return order

    arguments = {"order": {"items": ["lamp"]}}
    assert Toolbox([place]).call({}, "place", arguments).result == '{"items": ["lamp", "bag"]}'
    assert arguments == {"order": {"items": ["lamp"]}}


def definition(properties, required=(), name="book"):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": "Book.", "parameters": parameters}}


ROOM = definition({"room": {"type": "integer"}, "state": {"type": "string"}}, ["room"])


def both_ways(toolbox, *call):
    return [lambda: toolbox.call(*call), lambda: asyncio.run(toolbox.run(*call))]


@pytest.mark.parametrize("timeout", [None, 5])
def test_async_tools_share_one_loop_and_keep_their_error_channels(timeout):
    async def take(state, room: int):
        await asyncio.sleep(0)
        if room == 0:
            raise NotFound("no room 0.")
        state.append(asyncio.get_running_loop())
        return {"room": room}

    loops, toolbox = [], Toolbox([take], timeout)
    assert [call().result for call in both_ways(toolbox, loops, "take", {"room": 1})] == ['{"room": 1}'] * 2
    assert loops[0] is loops[1]
    assert {call().error for call in both_ways(toolbox, loops, "take", {"room": 0})} == {"entity_not_found"}


def test_a_schema_reaches_the_model_unchanged_in_either_apis_form():
    flat = {"type": "function", "strict": True, **ROOM["function"]}
    for each in (ROOM, flat):
        assert SchemaTool(each, lambda **arguments: "").tool.schema == ROOM


@pytest.mark.parametrize(
    ("handler", "result"),
    [
        (lambda room, state="": [room, state], '[4, "Ohio"]'),
        (lambda database, room, state="": [database, room, state], '["database", 4, "Ohio"]'),
        (lambda client=None, **arguments: [client, arguments["room"]], "[null, 4]"),
        (lambda **arguments: asyncio.sleep(0, "awaited"), "awaited"),
    ],
)
def test_a_handler_gets_keywords_and_the_state_only_if_it_has_a_place_for_it(handler, result):
    toolbox = Toolbox([SchemaTool(ROOM, handler)], 5)
    assert toolbox.call("database", "book", {"room": 4, "state": "Ohio"}).result == result


@pytest.mark.parametrize(
    "arguments", [{}, {"room": "4"}, {"room": 4, "floor": 1}, {"room": 4, "database": 1}]
)
def test_arguments_that_do_not_fit_the_handler_are_the_models_error_and_no_crash(arguments):
    toolbox = Toolbox([SchemaTool(ROOM, lambda database, room, state="": "Booked.")])
    assert toolbox.call(None, "book", arguments).error == "bad_arguments"


def test_a_handler_cannot_change_the_stored_arguments():
    arguments = {"rooms": [1]}
    tool = SchemaTool(definition({"rooms": {"type": "array"}}, ["rooms"]), lambda rooms: rooms.pop())
    assert (Toolbox([tool]).call(None, "book", arguments).result, arguments) == ("1", {"rooms": [1]})


@pytest.mark.parametrize(
    ("given", "handler", "message"),
    [
        ({"type": "web_search"}, dict, "needs a name"),
        ({"name": "book", "schema": {}}, dict, "has no schema"),
        (definition({"room": {"type": "int"}}), dict, r"not valid JSON Schema at \$.properties.room.type"),
        (definition({"room": {"$ref": "#/$defs/Room"}}), dict, r"refer to #/\$defs/Room"),
        ({"name": "book", "parameters": {"type": "string"}}, dict, "must have"),
        (ROOM, "book", "must be a function"),
        (ROOM, lambda arguments: "", "does not fit its schema"),
        (ROOM, lambda room, state: "", "missing a required argument: 'state'"),
    ],
)
def test_a_tool_that_could_only_fail_is_refused_at_once(given, handler, message):
    with pytest.raises(TypeError, match=message):
        SchemaTool(given, handler)


def test_two_tools_cannot_share_a_name():
    with pytest.raises(TypeError, match="Two tools are named look"):
        Toolbox([look, SchemaTool({"name": "look", "parameters": {}}, lambda: "")])


def spins(ended):
    try:
        while True:
            pass
    finally:
        ended.set()


async def waits(ended):
    try:
        await asyncio.Event().wait()
    finally:
        ended.set()


@pytest.mark.parametrize("tool", [spins, waits])
def test_a_tool_that_hangs_is_the_set_ups_fault_and_is_stopped(tool):
    ended = threading.Event()
    for call in both_ways(Toolbox([tool], 0.2), ended, tool.__name__, {}):
        ended.clear()
        with pytest.raises(SetupFault, match=r"did not return within 0\.2 seconds"):
            call()
        assert ended.wait(20)


def test_an_async_tool_that_blocks_its_loop_does_not_stop_later_calls():
    async def blocks(released):
        released.wait()

    async def answers(state):
        return "Here."

    released = threading.Event()
    with pytest.raises(SetupFault, match="did not return"):
        Toolbox([blocks], 0.1).call(released, "blocks", {})
    assert Toolbox([answers], 3).call(None, "answers", {}).result == "Here."
    released.set()


def test_calls_of_different_episodes_overlap():
    async def meet(barrier):
        return await barrier.wait()

    async def together(toolbox, barrier):
        return await asyncio.gather(*(toolbox.run(barrier, "meet", {}) for _ in range(barrier.parties)))

    results = asyncio.run(together(Toolbox([meet], 20), asyncio.Barrier(40)))
    assert len({each.result for each in results}) == 40


@pytest.mark.parametrize(
    "error", [SystemExit(1), TimeoutError("its own"), asyncio.CancelledError()], ids=repr
)
def test_whatever_a_tool_raises_is_a_crash_and_does_not_end_the_run(error):
    def plain(state):
        raise error

    async def awaited(state):
        raise error

    for name in ("plain", "awaited"):
        for call in both_ways(Toolbox([plain, awaited], 20), None, name, {}):
            with pytest.raises(SetupFault, match="crashed"):
                call()


def test_plain_tools_may_share_a_sqlite_connection_and_one_that_sleeps_is_still_stopped():
    def query(connection):
        return connection.execute("select 7").fetchone()

    def sleeps(state):
        with suppress(Exception):
            time.sleep(60)

    toolbox = Toolbox([query, sleeps], 0.5)
    with closing(sqlite3.connect(":memory:")) as connection:
        assert [call().result for call in both_ways(toolbox, connection, "query", {})] == ["[7]", "[7]"]
    with pytest.raises(SetupFault, match="did not return"):
        toolbox.call(None, "sleeps", {})
