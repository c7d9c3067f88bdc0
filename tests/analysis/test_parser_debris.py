import pytest

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Message, ToolCall
from tests.support.episodes import episode


def caveats(name):
    call = ToolCall(raw="", name=name, error="unknown_tool", result="Error: no such tool.")
    message = Message(role="assistant", content="", calls=[call, call])
    return Run("run", [episode(messages=[message])], None).caveats


@pytest.mark.parametrize(
    "name",
    ["ls<|channel|>commentary", "lscommentary", "ls\xa0json", "functions.ls", "ls[ARGS]", "ls</tool_call>"],
)
def test_debris_is_named(name):
    [caveat] = caveats(name)
    assert (
        f"2 unknown_tool errors have a leftover of the call format in the tool's name, as in {name!r}"
        in caveat
    )


@pytest.mark.parametrize("name", ["head", "get_zip???", "to_json", "files.list"])
def test_an_invented_name_is_no_debris(name):
    assert caveats(name) == []
