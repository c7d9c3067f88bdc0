"""Mends gptqmodel where it would fail on a model family or damage it. Only its worker imports this."""

from typing import Any

from gptqmodel.looper import awq_processor
from gptqmodel.models.base import BaseQModel
from gptqmodel.models.definitions.base_qwen3_vl import BaseQwen3VLGPTQ
from gptqmodel.models.definitions.gemma3 import Gemma3QModel
from gptqmodel.models.definitions.granitemoehybrid import GraniteMoeHybridQModel
from gptqmodel.models.definitions.qwen3_5 import Qwen3_5QModel

from qagent_mlflow.precision.quantize.awq_scaling import rescale, scaling_groups

_rounded_by_awq: set[str] = set()


def apply_patches() -> None:
    _guard_granite_patch()
    _calibrate_on_tokens()
    _mend_awq()
    _sample_expert_inputs()


def rounded_modules(model: Any) -> list[str]:
    """Return the modules that saw too few tokens, and were only rounded."""
    by_gptq = {
        f"layers.{row['layer']}.{row['module']}" for row in model.quant_log if "fallback" in str(row["loss"])
    }
    return sorted(by_gptq | _rounded_by_awq)


def _guard_granite_patch() -> None:
    """Apply gptqmodel's patch of Granite's Mamba layers only where it can work.

    The patch takes the first layer's Mamba block, which the dense Granite 4.0 models do not have.
    """
    patch = GraniteMoeHybridQModel.monkey_patch

    def guarded(self: Any) -> None:
        if hasattr(self.model.model.layers[0].mamba, "torch_forward"):
            patch(self)

    GraniteMoeHybridQModel.monkey_patch = guarded


def _calibrate_on_tokens() -> None:
    """Let Qwen's multimodal models take rows of tokens. Only their language model is quantized."""
    BaseQwen3VLGPTQ.prepare_dataset = BaseQModel.prepare_dataset
    # The image processor would need torchvision. Its files are copied from the source afterwards.
    BaseQwen3VLGPTQ.require_load_processor = Qwen3_5QModel.require_load_processor = False


def _mend_awq() -> None:
    find_groups, apply_quant = BaseQModel.awq_get_modules_for_scaling, awq_processor.AWQProcessor.apply_quant

    def find_true_groups(self: Any, layer: Any, *rest: Any) -> list[dict[str, Any]]:
        return list(scaling_groups(layer, find_groups(self, layer, *rest)))

    def note_rounding(self: Any, modules: dict[str, Any], scales_list: list[Any]) -> None:
        if not scales_list:
            _rounded_by_awq.update(
                f"layers.{module.layer_index}.{module.name}" for module in modules.values()
            )
        apply_quant(self, modules, scales_list)

    BaseQModel.awq_get_modules_for_scaling = find_true_groups
    awq_processor.apply_scale = rescale
    awq_processor.AWQProcessor.apply_quant = note_rounding
    # Gemma 3's rotary embedding needs the layer's type, which gptqmodel omits when it computes it again.
    Gemma3QModel.awq_preserve_explicit_position_embeddings = True


def _sample_expert_inputs() -> None:
    """Take AWQ's sample of each expert's inputs as they arrive.

    gptqmodel uses one batch's worth of them, but first holds them all: 82 GB for Qwen3-30B-A3B.
    """
    processor = awq_processor.AWQProcessor
    record, collect = processor._record_input_feature, processor._layer_input_features

    def record_sample(self: Any, name: str, feature: Any, **options: Any) -> None:
        if self._feature_aggregation_policy(name) and feature.numel():
            rows = self._apply_active_keep_mask_to_feature(feature).reshape(-1, feature.shape[-1])
            # Each batch starts at another position. A row's first token is like no other.
            start = (self.current_batch_index() or 0) % min(self.num_batches, len(rows))
            feature = rows[start :: self.num_batches].clone()
        record(self, name, feature, **options)

    def collect_samples(self: Any, state: Any) -> Any:
        features = collect(self, state)
        # This count decides whether an expert saw too few tokens, and is only rounded.
        for counts in self._feature_stats.values():
            if counts["mode"] == "token_rows":
                counts["raw_tokens"] *= self.num_batches
        return features

    def whole_sample(tensors: list[Any]) -> int:
        return sum(tensor.shape[:-1].numel() for tensor in tensors)

    processor._record_input_feature, processor._layer_input_features = record_sample, collect_samples
    processor._token_row_budget = staticmethod(whole_sample)
