from qagent_mlflow.precision.gguf.names import models_among


def test_the_file_that_macos_puts_beside_a_copy_is_no_second_model():
    files = ["._agent.gguf", "agent.gguf", "q8/._agent.gguf", "q8/agent.gguf"]
    assert models_among(files) == ["agent.gguf", "q8/agent.gguf"]
