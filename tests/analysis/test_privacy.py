import json

from qagent_mlflow.analysis.privacy import shareable_file, shareable_line
from qagent_mlflow.episode import Message, read_episodes
from tests.support.episodes import episode


def test_private_text_is_withheld_from_a_file_that_another_program_rewrote(tmp_path):
    private = episode(kind="command", private=True, messages=[Message(role="assistant", content="secret")])
    path = tmp_path / "episodes.jsonl"
    path.write_text(json.dumps(json.loads(private.to_json())) + "\n")
    with shareable_file(path) as shared:
        assert "secret" not in shared.read_text()
        assert [(one.key, one.reward) for one in read_episodes(shared)] == [(private.key, 1)]
        assert shareable_line(path.read_bytes()) == shared.read_bytes()
