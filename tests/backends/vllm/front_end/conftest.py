import json
import subprocess
from pathlib import Path

import pytest

from qagent_mlflow.io.paths import project_dir
from qagent_mlflow.precision.checkpoint import inspect_checkpoint


@pytest.fixture(scope="module")
def vllm_bin():
    folder = project_dir() / ".venv-vllm"
    if not (folder / ".ready").exists():
        pytest.fail("vLLM's front end is not set up. Run: make .venv-vllm/.ready", pytrace=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_TARGET_DEVICE", "cpu")
        patch.setenv("VLLM_HOST_IP", "127.0.0.1")
        # vLLM will not start on x86 without Triton, and accepts one with no driver only if this is empty.
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield folder / "bin"


@pytest.fixture(scope="session")
def small_model():
    return inspect_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def ask_vllm(vllm_bin, tmp_path_factory):
    """Puts questions to inside_vllm.py, which runs in vLLM's environment, and returns its answers."""

    def ask(**asked):
        folder = tmp_path_factory.mktemp("vllm")
        questions, answers = folder / "questions.json", folder / "answers.json"
        questions.write_text(json.dumps(asked))
        script = Path(__file__).with_name("inside_vllm.py")
        subprocess.run([vllm_bin / "python", "-P", script, questions, answers], check=True)
        return json.loads(answers.read_text())

    return ask
