"""Random models of each family, small enough to quantize in a test."""

import torch
import transformers

from tests.precision.tiny import byte_tokenizer

_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 300,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
_SHARED = _EXPERTS | {"shared_expert_intermediate_size": 64}
_ROPE = {"rope_type": "default", "rope_theta": 10000.0}
_HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "rope_parameters": _ROPE | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.25},
}
_MROPE = {"rope_parameters": _ROPE | {"mrope_section": [8, 4, 4]}}
_QWEN_VISION = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_heads": 2,
    "out_hidden_size": 64,
    "patch_size": 2,
    "num_position_embeddings": 4,
    "deepstack_visual_indexes": [],
}
_SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 2,
    "vision_use_head": False,
}
_DENSE_GRANITE = {
    "shared_intermediate_size": 128,
    "layer_types": ["attention"] * 2,
    "num_local_experts": 0,
    "mamba_n_heads": 2,
    "position_embedding_type": "rope",
}
_TEXT_ONLY = {
    **{name: {} for name in "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text granite".split()},
    "granitemoehybrid": _DENSE_GRANITE,
    "mixtral": {"num_local_experts": 4},
    "qwen2_moe": _SHARED,
    "qwen3_moe": _EXPERTS,
    "qwen3_5_text": _HYBRID,
    "qwen3_5_moe_text": _HYBRID | _SHARED,
}
_MULTIMODAL = {
    "gemma3": {"text_config": _TEXT, "vision_config": _SIGLIP, "mm_tokens_per_image": 4},
    "qwen3_5": {"text_config": _TEXT | _HYBRID, "vision_config": _QWEN_VISION},
    "qwen3_5_moe": {"text_config": _TEXT | _HYBRID | _SHARED, "vision_config": _QWEN_VISION},
    "qwen3_vl": {"text_config": _TEXT | _MROPE, "vision_config": _QWEN_VISION},
}
FAMILIES = [*_TEXT_ONLY, *_MULTIMODAL]


def save_family(folder, family, **changes):
    """Save a model whose norms are random too, since a norm of ones would hide a misplaced scale."""
    torch.manual_seed(0)
    multimodal = family in _MULTIMODAL
    settings = _MULTIMODAL[family] if multimodal else _TEXT | _TEXT_ONLY[family]
    loader = transformers.AutoModelForImageTextToText if multimodal else transformers.AutoModelForCausalLM
    model = loader.from_config(transformers.AutoConfig.for_model(family, **settings | changes))
    for name, weight in model.named_parameters():
        if "norm" in name or name.endswith("proj.bias"):
            weight.data += 0.2 * torch.randn_like(weight)
        elif weight.dim() > 1 and "embed" not in name and "conv" not in name:
            # The usual weights are so small that a layer hardly changes its input.
            weight.data.normal_(0, 0.7 * weight.shape[-1] ** -0.5)
    model.to(torch.bfloat16).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder
