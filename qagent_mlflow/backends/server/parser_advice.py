"""Says how to give an engine the tool parser that fits its model."""

from qagent_mlflow.manifest import Engine


def parser_advice(engine: Engine, vllm_parser: str) -> str:
    """Return the fix for calls that are left in the text. `vllm_parser` is vLLM's parser that reads them."""
    if engine.name in ("llama.cpp", "llamacpp", "ollama"):
        return (
            "This engine derives its parser from the chat template. Give it a template that shows the "
            "agent's calls, or pass --tool-format prompted."
        )
    flag = "--tool-call-parser" if engine.is_endpoint else "--tool-parser"
    return f"Start vLLM with {flag} {vllm_parser}, or pass --tool-format prompted."
