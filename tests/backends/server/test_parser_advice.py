from qagent_mlflow.backends.server.parser_advice import parser_advice
from qagent_mlflow.manifest import Engine


def test_the_advice_fits_the_engine():
    def advice(name, **fields):
        return parser_advice(Engine(backend="any", name=name, tool_format="native", **fields), "hermes")

    assert "--tool-parser hermes" in advice("vllm")
    assert "--tool-call-parser hermes" in advice("vllm", served_model="model")
    assert all(
        "chat template" in advice(name) and "vLLM" not in advice(name) for name in ("llama.cpp", "ollama")
    )
