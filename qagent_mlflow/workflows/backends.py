"""Brings an arm's model up on its back end, and takes it down again."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.protocols import Model
from qagent_mlflow.errors import InputError
from qagent_mlflow.files import content_hash
from qagent_mlflow.harness.runner import Subject
from qagent_mlflow.manifest import Weights
from qagent_mlflow.models.endpoint import Endpoint
from qagent_mlflow.models.local import LocalModel
from qagent_mlflow.models.reasoning import tags_in
from qagent_mlflow.models.server import ServerModel
from qagent_mlflow.models.template_date import template_date
from qagent_mlflow.precision.checkpoint import Checkpoint, fingerprint
from qagent_mlflow.precision.load import load_model
from qagent_mlflow.precision.plan import starting_checkpoint
from qagent_mlflow.precision.quantize import prepare_checkpoint, recipe
from qagent_mlflow.precision.vllm_command import served_template
from qagent_mlflow.precision.vllm_server import check_vllm, serve
from qagent_mlflow.workflows.arms import Arm
from qagent_mlflow.workflows.cluster.connection import connected

VLLM_LOG = "vllm.log"


@contextmanager
def start(arm: Arm, folder: Path) -> Iterator[Subject]:
    if arm.config.executor == "ray":
        with connected(arm):
            # It imports Ray, which reads its settings then.
            from qagent_mlflow.workflows.cluster.fleet import start_replicas

            with start_replicas(arm, folder) as subject:
                yield subject
    elif arm.backend == "server":
        yield Subject(arm.server_model(), arm.served_weights())
    else:
        checkpoint = prepare_checkpoint(
            arm.config.model, arm.precision, arm.config.quantize, revision=arm.config.revision
        )
        weights = weights_of(arm, checkpoint)
        with load(arm, checkpoint, folder) as model:
            yield Subject(model, weights)


@contextmanager
def load(arm: Arm, checkpoint: Checkpoint, folder: Path) -> Iterator[Model]:
    """On this machine."""
    if arm.backend == "hf":
        yield _in_process(arm, checkpoint)
        return
    plan = arm.serve_plan(checkpoint)
    known = _vllm_facts(arm, checkpoint, dict(plan.settings))
    with serve(plan, folder / VLLM_LOG) as server:
        endpoint = Endpoint(server.url, recover=partial(_apart, server.restart))
        yield ServerModel(endpoint, plan.served_name, known=known)


async def _apart(work: Callable[[], str]) -> str:
    """Not on the loop's own threads: Ctrl-C would wait for those, and a start can take half an hour."""
    thread = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, work)
    finally:
        thread.shutdown(wait=False)


def weights_of(arm: Arm, checkpoint: Checkpoint) -> Weights:
    found = fingerprint(checkpoint)
    quantization: dict[str, Any] | None = recipe(checkpoint)
    if (stored := checkpoint.quantization) and not quantization:
        quantization = stored.summary()
    return Weights(
        model=arm.config.model or checkpoint.name,
        precision=arm.precision.label,
        revision=starting_checkpoint(arm.config.model, arm.precision, arm.config.revision).revision,
        checkpoint=checkpoint.name,
        checkpoint_hash=found.sha256,
        checkpoint_bytes=found.size_bytes,
        quantization=quantization,
    )


def _in_process(arm: Arm, checkpoint: Checkpoint) -> LocalModel:
    context_length = arm.config.context_length or checkpoint.context_length
    if context_length is None:
        raise InputError(f"The config of {checkpoint.name} states no context length. Pass --context-length.")
    loaded = load_model(
        checkpoint, arm.precision, baseline_dtype=arm.baseline_dtype, cpu_dtype=arm.config.cpu_dtype
    )
    from qagent_mlflow.models.hf import HfDecoder

    decoder = HfDecoder(loaded.model, loaded.tokenizer)
    return LocalModel(decoder, loaded.tokenizer, context_length, model_type=loaded.model.config.model_type)


def _vllm_facts(arm: Arm, checkpoint: Checkpoint, settings: dict[str, Any]) -> dict[str, Any]:
    facts = {
        key: settings.pop(key)
        for key in ("compute_dtype", "kv_cache_dtype", "tool_parser", "reasoning_parser")
    }
    template = served_template(checkpoint, arm.config.vllm)
    return facts | {
        "backend": "vllm",
        "name": "vllm",
        "version": check_vllm(),
        "served_model": None,
        "chat_template_hash": template and content_hash(template),
        "template_date": template_date(template),
        "tool_format": "native" if arm.native_tools(checkpoint) else "prompted",
        "reasons": bool(facts["reasoning_parser"] or tags_in(template or "")),
        "settings": settings,
    }
