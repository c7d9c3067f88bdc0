"""Quantization configs that vLLM refuses, by the reason that qagent gives, and ones that it accepts."""

from qagent_mlflow.precision.blocks import dynamic_rules

GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True}
REFUSED = {
    "desc_act": GPTQ | {"desc_act": True},
    "asymmetric": GPTQ | {"sym": False},
    "3-bit GPTQ": GPTQ | {"bits": 3},
    "2-bit GPTQ": GPTQ | {"dynamic": {"+:.*mlp.*": {"bits": 2}}},
    "8-bit AWQ": {"quant_method": "awq", "bits": 8, "group_size": 128, "zero_point": True},
    "bitsandbytes": {"quant_method": "bitsandbytes", "load_in_4bit": True},
}
ACCEPTED = {
    "plain": GPTQ,
    "one group": GPTQ | {"desc_act": True, "group_size": -1},
    "mixed": GPTQ | {"dynamic": dynamic_rules(["1.self_attn"])},
}
