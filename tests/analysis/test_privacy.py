import json

from qagent_mlflow.analysis.privacy import shareable_file, shareable_line
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Channel, Message, ToolCall, read_episodes
from qagent_mlflow.report.notes import caveat_texts
from tests.support.episodes import episode


def test_private_text_is_withheld_from_a_file_that_another_program_rewrote(tmp_path):
    private = episode(kind="command", private=True, messages=[Message(role="assistant", content="secret")])
    path = tmp_path / "episodes.jsonl"
    path.write_text(json.dumps(json.loads(private.to_json())) + "\n")
    with shareable_file(path) as shared:
        assert "secret" not in shared.read_text()
        assert [(one.key, one.reward) for one in read_episodes(shared)] == [(private.key, 1)]
        assert shareable_line(path.read_bytes()) == shared.read_bytes()


def test_a_private_error_that_fits_no_channel_says_where_to_read_it():
    call = ToolCall(raw="", name="book", error=Channel.OTHER, result="Error: no seat for Ann")
    private = episode(
        kind="command", private=True, messages=[Message(role="assistant", content="", calls=[call])]
    )
    [caveat] = caveat_texts(Run("bf16", [private], None))
    assert "episodes.jsonl" in caveat
    assert "ann" not in caveat.lower().split()
