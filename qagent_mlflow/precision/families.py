"""Which methods qagent applies to which model families."""

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.sizes import has_experts

# By `model_type`: the families for which a test shows that AWQ's rescaling leaves the output unchanged.
AWQ_FAMILIES = frozenset(
    "gemma gemma2 gemma3 gemma3_text granite granitemoehybrid llama mistral mixtral qwen2 qwen2_moe qwen3 "
    "qwen3_moe qwen3_vl qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text".split()
)


def awq_obstacle(source: Checkpoint) -> str | None:
    family = source.config.get("model_type")
    has_mamba = {"mamba", "linear_attention"} & set(source.text_config.get("layer_types") or ["mamba"])
    if family == "granitemoehybrid" and (has_mamba or has_experts(source)):
        return "Granite 4.0 with Mamba layers or experts"
    return None if family in AWQ_FAMILIES else f"the family {family}"


def check_family(source: Checkpoint, method: str | None) -> None:
    if method == "awq" and (obstacle := awq_obstacle(source)):
        raise InputError(
            f"qagent does not make AWQ checkpoints of {obstacle}, to which {source.name} belongs. AWQ moves "
            "scales between layers, which can silently corrupt a model whose layout qagent does not know. "
            "Use gptq4, or quantize the model elsewhere and give awq4=CHECKPOINT."
        )
