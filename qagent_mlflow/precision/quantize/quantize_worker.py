"""The program that runs gptqmodel. qagent's own process never imports that library."""

from pathlib import Path
from typing import Any

from qagent_mlflow.errors import RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.precision.blocks import HIGH_BITS, block_of, dynamic_rules
from qagent_mlflow.precision.calibration.samples import token_rows
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.quantize.process import QuantizeJob
from qagent_mlflow.precision.quantize.worker import report, serve
from qagent_mlflow.precision.tokenizer import load_tokenizer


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

    from qagent_mlflow.precision.quantize.gptqmodel_patches import apply_patches, rounded_modules
    from qagent_mlflow.precision.quantize.tensor_names import restore_tensor_names

    apply_patches()
    torch.manual_seed(0)
    blocks = recipe.get("eight_bit_blocks", [])
    configs = {"gptq": gptqmodel.GPTQConfig, "awq": gptqmodel.AWQConfig, "rtn": gptqmodel.RTNConfig}
    config = configs[recipe["method"]](
        bits=recipe["bits"],
        group_size=recipe["group_size"],
        sym=recipe["symmetric"],
        desc_act=False,
        device=recipe["device"],
        offload_to_disk=False,
        dynamic=dynamic_rules(blocks) or None,
        **_expert_settings(recipe),
    )
    model = gptqmodel.GPTQModel.load(job.source, config, dtype=getattr(torch, recipe["dtype"]))
    layers = model.config.get_text_config().num_hidden_layers
    report(layers=layers)
    model.layer_callback = lambda layer_idx, submodule_finalized: report(done=min(layer_idx + 1, layers))
    model.quantize(
        [{"input_ids": row, "attention_mask": [1] * len(row)} for row in rows] or None,
        # The plain kernels pack the same format as the fast ones, and need no compiler.
        backend=gptqmodel.BACKEND.AWQ_TORCH if recipe["method"] == "awq" else gptqmodel.BACKEND.GPTQ_TORCH,
    )
    packed = {name: module for name, module in model.model.named_modules() if hasattr(module, "qweight")}
    _check_layers(packed, recipe["group_size"], blocks)
    if recipe["dtype"] == "float32" and source.stored_dtype in ("bfloat16", "float16"):
        # What stays unquantized goes back to its own type, or the embeddings would double in size.
        for parameter in model.model.parameters():
            parameter.data = parameter.data.to(getattr(torch, source.stored_dtype))
    model.save(job.output)
    restore_tensor_names(Path(job.output), source.config.get("model_type", ""))
    report(done=layers)
    outcome: dict[str, Any] = {
        "calibration_tokens": sum(map(len, rows)),
        "calibration_tokens_sha256": content_hash(rows) if rows else None,
    }
    if blocks:
        sizes = [(module.bits, module.in_features * module.out_features) for module in packed.values()]
        outcome["mean_bits"] = round(
            sum(bits * size for bits, size in sizes) / sum(size for _, size in sizes), 3
        )
    if rows and (rounded := rounded_modules(model)):
        outcome["rounded_modules"] = rounded
    return outcome


def _expert_settings(recipe: dict[str, Any]) -> dict[str, Any]:
    """Show every token to every expert. One that is seldom chosen would otherwise only be rounded."""
    from gptqmodel.quantization.config import ExpertsRoutingBypass, MoEConfig

    return {"moe": MoEConfig(routing=ExpertsRoutingBypass())} if recipe.get("calibrates_all_experts") else {}


def _check_layers(packed: dict[str, Any], group_size: int, blocks: list[str]) -> None:
    """Check the group size on the real layers. The earlier check knows only the widths that configs name."""
    if not packed:
        raise RunError(
            "gptqmodel found no layer to quantize. Quantize it elsewhere, and give label=CHECKPOINT"
        )
    raised = {block_of(name) for name, module in packed.items() if module.bits == HIGH_BITS}
    if unknown := [block for block in blocks if block not in raised]:
        parts = sorted({block.partition(".")[2] for block in filter(None, map(block_of, packed))})
        raise RunError(f"the model has no block {unknown[0]}. The parts of its layers are {', '.join(parts)}")
    for name, module in packed.items():
        if module.in_features % group_size:
            raise RunError(
                f"the group size {group_size} does not divide the {module.in_features} inputs of {name}. "
                "Use a smaller one"
            )


if __name__ == "__main__":
    serve(lambda job: quantize(QuantizeJob(**job)))
