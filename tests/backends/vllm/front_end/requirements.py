"""Prints what the installed vLLM wheel requires, less the GPU libraries that its front end never loads."""

import re
from importlib.metadata import requires

GPU_ONLY = re.compile(
    r"torch|nvidia|nvtx|pynv|flashinfer|tilelang|fastsafetensors|instanttensor|quack|tokenspeed|humming",
    re.IGNORECASE,
)

if __name__ == "__main__":
    for requirement in requires("vllm"):
        if not GPU_ONLY.match(requirement) and "extra ==" not in requirement:
            print(requirement)
