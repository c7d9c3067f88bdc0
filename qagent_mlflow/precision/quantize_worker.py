"""The program that `quantize_process` starts, and the only code that imports gptqmodel."""

import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import QagentError, RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.precision.calibration import token_rows
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.quantize_process import EVENT, JOB_FILE, QuantizeJob
from qagent_mlflow.precision.tokenizer import load_tokenizer, one_line


def quantize(job: QuantizeJob) -> dict[str, Any]:
    import torch

    recipe, source = job.recipe, inspect_checkpoint(job.source)
    if recipe["device"] == "cuda" and not torch.cuda.is_available():
        raise RunError(
            "there is a GPU, but this build of torch cannot use it. "
            "Install one that suits the driver, or set CUDA_VISIBLE_DEVICES='' to use the CPU"
        )
    rows = []
    if job.samples:
        # The source's own tokenizer, loaded before gptqmodel can patch it.
        limit = recipe["calibration_token_limit"]
        rows = token_rows(job.samples, load_tokenizer(source), limit, source.context_length)

    import gptqmodel

    _guard_granite_patch()
    torch.manual_seed(0)
    configs = {"gptq": gptqmodel.GPTQConfig, "awq": gptqmodel.AWQConfig, "rtn": gptqmodel.RTNConfig}
    config = configs[recipe["method"]](
        bits=recipe["bits"],
        group_size=recipe["group_size"],
        sym=recipe["symmetric"],
        desc_act=False,
        device=recipe["device"],
        offload_to_disk=False,
    )
    model = gptqmodel.GPTQModel.load(job.source, config, dtype=getattr(torch, recipe["dtype"]))
    layers = model.config.get_text_config().num_hidden_layers
    _report(layers=layers)
    model.layer_callback = lambda layer_idx, submodule_finalized: _report(done=min(layer_idx + 1, layers))
    model.quantize(
        [{"input_ids": row, "attention_mask": [1] * len(row)} for row in rows] or None,
        # The plain kernels pack the same format as the fast ones, and need no compiler.
        backend=gptqmodel.BACKEND.AWQ_TORCH if recipe["method"] == "awq" else gptqmodel.BACKEND.GPTQ_TORCH,
    )
    _check_layers(model.model, recipe["group_size"])
    if recipe["dtype"] == "float32" and source.stored_dtype in ("bfloat16", "float16"):
        # What stays unquantized goes back to its own type, or the embeddings would double in size.
        for parameter in model.model.parameters():
            parameter.data = parameter.data.to(getattr(torch, source.stored_dtype))
    model.save(job.output)
    _report(done=layers)
    return {
        "calibration_tokens": sum(map(len, rows)),
        "calibration_tokens_sha256": content_hash(rows) if rows else None,
    }


def _guard_granite_patch() -> None:
    """Apply gptqmodel's patch of Granite's Mamba layers only where it can work.

    The patch takes the first layer's Mamba block, which the dense Granite 4.0 models do not have.
    """
    from gptqmodel.models.definitions.granitemoehybrid import GraniteMoeHybridQModel

    patch = GraniteMoeHybridQModel.monkey_patch

    def guarded(self: Any) -> None:
        if hasattr(self.model.model.layers[0].mamba, "torch_forward"):
            patch(self)

    GraniteMoeHybridQModel.monkey_patch = guarded


def _check_layers(model: Any, group_size: int) -> None:
    """Check the group size on the real layers. The earlier check knows only the widths that configs name."""
    packed = {name: module for name, module in model.named_modules() if hasattr(module, "qweight")}
    if not packed:
        raise RunError(
            "gptqmodel found no layer to quantize. Quantize it elsewhere, and give label=CHECKPOINT"
        )
    for name, module in packed.items():
        if module.in_features % group_size:
            raise RunError(
                f"the group size {group_size} does not divide the {module.in_features} inputs of {name}. "
                "Use a smaller one"
            )


def _report(**event: object) -> None:
    # One write, on a line of its own, so that gptqmodel's threads cannot cut into it.
    os.write(1, f"\n{EVENT}{json.dumps(event)}\n".encode())


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> int:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _report(outcome=quantize(QuantizeJob(**json.loads(Path(JOB_FILE).read_bytes()))))
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, QagentError) else f"{type(error).__name__}: "
        _report(error=kind + one_line(error))
        return 1
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # After a failure, gptqmodel's threads could keep a normal exit waiting for ever.
    os._exit(status)
