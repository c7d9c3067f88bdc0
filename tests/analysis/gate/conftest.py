import pytest

from qagent_mlflow.analysis.gate.policy import load_policy


@pytest.fixture
def policy(tmp_path):
    def read(text):
        (tmp_path / "policy.yaml").write_text(text)
        return load_policy(tmp_path / "policy.yaml")

    return read
