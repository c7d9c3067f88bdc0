import pytest

from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.manifest import Engine
from qagent_mlflow.report.notes import caveat_texts
from qagent_mlflow.report.release.notices import decision_warnings
from tests.support.episodes import episode, manifest_of


def caveats(name):
    call = ToolCall(raw="", name=name, error="unknown_tool", result="Error: no such tool.")
    message = Message(role="assistant", content="", calls=[call, call])
    return caveat_texts(Run("run", [episode(messages=[message])], None))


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


def calling(label, name, parser):
    call = ToolCall(raw="", name=name, error=None if name == "ls" else "unknown_tool", result="")
    messages = [Message(role="assistant", content="", calls=[call])]
    episodes = [episode(str(task), messages=messages) for task in range(12)]
    engine = Engine(backend="vllm", tool_format="native", tool_parser=parser)
    return Run(label, episodes, manifest_of(episodes, engine=engine))


@pytest.mark.parametrize(
    ("name", "parser", "cause"),
    [
        ("ls", "hermes", "this candidate writes the format differently."),
        ("ls", "mistral", "before you blame the weights."),
        ("ls[ARGS]", "hermes", "before you blame the weights."),
    ],
)
def test_the_parser_is_cleared_only_by_a_baseline_that_has_it_and_no_debris(name, parser, cause):
    baseline, candidate = calling("bf16", name, parser), calling("int4", "ls[ARGS]", "hermes")
    [caveat] = caveat_texts(candidate, baseline)
    assert caveat.endswith(cause)
    assert f"int4: {caveat}" in decision_warnings(decide(baseline, candidate, load_policy()))
