"""vLLM's own parser of quantization configs, against qagent's preflight."""

import json
import subprocess

import pytest

from tests.support.stored_formats import ACCEPTED, REFUSED

pytestmark = pytest.mark.slow

# vLLM's names, in which the projections of a block are fused.
LAYERS = [
    "model.layers.1.self_attn.qkv_proj",
    "language_model.model.layers.1.self_attn.o_proj",
    "model.layers.1.mlp.gate_up_proj",
    "model.layers.11.self_attn.qkv_proj",
]
PROGRAM = """
import json, sys
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.layers.quantization.utils.gptq_utils import override_config

def bits(settings, layer):
    config = get_quantization_config(settings["quant_method"]).from_config(settings)
    if settings["quant_method"] == "gptq":
        override_config(config, layer)
    return config.weight_bits

configs, layers = json.loads(sys.argv[1])
for name, settings in configs.items():
    try:
        configs[name] = [bits(settings, layer) for layer in layers]
    except ValueError:
        configs[name] = None
print(json.dumps(configs))
"""


def test_vllm_refuses_and_accepts_what_the_preflight_does(vllm_bin):
    command = [vllm_bin / "python", "-P", "-c", PROGRAM, json.dumps([REFUSED | ACCEPTED, LAYERS])]
    answers = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    expected = dict.fromkeys(REFUSED) | {name: [4] * len(LAYERS) for name in ACCEPTED}
    assert answers == expected | {"mixed": [8, 8, 4, 4]}
