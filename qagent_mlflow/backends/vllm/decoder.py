"""The engine behind stock `lm_eval --model vllm`: a `vllm.LLM` in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import vllm

from qagent_mlflow.backends.in_process.decoding import Generation


class VllmDecoder:
    """Generates whole replies, a batch at a time. vLLM's prefix cache keeps conversations across turns."""

    def __init__(self, llm: Any, lora_request: Any = None) -> None:
        self._llm = llm
        self._lora_request = lora_request

    @contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        config = self._llm.llm_engine.vllm_config
        yield {
            "backend": "vllm",
            "name": "vllm",
            "version": vllm.__version__,
            "compute_dtype": str(config.model_config.dtype).removeprefix("torch."),
            "kv_cache_dtype": str(config.cache_config.cache_dtype),
        }

    def step(self, generations: Sequence[Generation], ended: Sequence[object]) -> None:
        settings = [
            vllm.SamplingParams(
                max_tokens=generation.request.max_tokens,
                seed=generation.request.seed,
                detokenize=False,
                **generation.request.sampling.model_dump(exclude={"thinking"}),
            )
            for generation in generations
        ]
        prompts = [{"prompt_token_ids": generation.prompt} for generation in generations]
        results = self._llm.generate(prompts, settings, use_tqdm=False, lora_request=self._lora_request)
        for generation, result in zip(generations, results, strict=True):
            [output] = result.outputs
            if output.finish_reason not in ("stop", "length"):
                raise RuntimeError(f"vLLM ended a reply with {output.finish_reason!r}")
            generation.stopped = output.finish_reason == "stop"
            # vLLM lists the token that stopped the reply.
            generation.tokens = list(output.token_ids[:-1] if generation.stopped else output.token_ids)
