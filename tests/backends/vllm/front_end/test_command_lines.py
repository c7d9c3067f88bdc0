"""Our command lines and parser choices, put to vLLM's own argument parser, registries and parsers."""

import pytest

from qagent_mlflow.agent.parsers import choice
from qagent_mlflow.backends.vllm import arguments
from qagent_mlflow.backends.vllm.command import CACHE_TYPES
from qagent_mlflow.precision.spec import NAMES
from tests.backends.vllm.families import FAMILIES
from tests.backends.vllm.plans import checkpoint, plan

pytestmark = pytest.mark.slow

PLANS = {
    **{name: plan(checkpoint(revision="abc123"), name, gpus=2, context=2048) for name in NAMES},
    **{name: plan(checkpoint(name)) for name in FAMILIES},
    **{f"kv{name}": plan(precision=f"bf16-kv{name}") for name in CACHE_TYPES},
    "nvfp4 with experts": plan(checkpoint(num_experts=8), "nvfp4"),
    "prompted": plan(checkpoint("Qwen3"), native=False),
    "extra": plan(
        precision="awq4",
        gpus=4,
        args="--kv_cache_dtype=fp8 --tool-call-p xlam --reasoning-parser step3 -tp 1 -tp 2 --dty float16",
    ),
}
# The kinds of layer that vLLM must quantize as it loads. It settles mxfp4's only once it has seen the model.
QUANTIZED_LAYERS = {
    "fp8": ["linear", "moe"],
    "nvfp4": ["linear"],
    "nvfp4 with experts": ["linear", "moe"],
    "mxfp4": [],
}
TEMPLATED = {name: family for name, family in FAMILIES.items() if family.template}
TOOL = {
    "type": "function",
    "function": {
        "name": "find",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


@pytest.fixture(scope="module")
def vllm_says(ask_vllm, small_model):
    commands = {name: made.command(8123) for name, made in PLANS.items()}
    commands["unknown flag"] = plan(args="--no-such-flag").command(8123)
    commands["unknown parser"] = plan(tool_parser="no_such_parser").command(8123)
    replies = {
        name: {
            "tokenizer": small_model.name,
            "template": family.template,
            "tool": TOOL,
            "tool_parser": PLANS[name].settings["tool_parser"],
            "reasoning_parser": PLANS[name].settings["reasoning_parser"],
            "reply": family.thought + family.call,
        }
        for name, family in TEMPLATED.items()
    }
    return ask_vllm(commands=commands, replies=replies)


@pytest.mark.parametrize("name", PLANS)
def test_vllm_reads_a_command_as_the_manifest_records_it(vllm_says, name):
    args, settings = vllm_says["commands"][name], PLANS[name].settings
    assert "error" not in args, args["error"]
    assert {
        "compute_dtype": args["dtype"],
        "kv_cache_dtype": args["dtype"] if args["kv_cache_dtype"] == "auto" else args["kv_cache_dtype"],
        "tool_parser": args["tool_call_parser"],
        "reasoning_parser": args["reasoning_parser"] or None,
        "tensor_parallel": args["tensor_parallel_size"],
        "args": settings["args"],
    } == {key: value for key, value in settings.items() if key != "activation_dtype"}
    assert (args["host"], args["generation_config"], args["seed"]) == ("127.0.0.1", "vllm", 7)
    assert args["enable_prefix_caching"]
    assert args["max_num_seqs"] == 256
    assert args["quantization"] in (vllm_says["quantizations"] if name in QUANTIZED_LAYERS else [None])
    assert args["quantized_layers"] == QUANTIZED_LAYERS.get(name, [])


@pytest.mark.parametrize("name", ["unknown flag", "unknown parser"])
def test_vllm_would_have_refused_a_mistake(vllm_says, name):
    assert "error" in vllm_says["commands"][name]


def test_the_families_cover_every_parser_that_we_can_choose():
    tool = {rule[0] for rule in choice.TOOL_RULES} | {pair[0] for pair in choice.BUILT_IN.values()}
    reasoning = {rule[0] for rule in choice.REASONING_RULES} | set(choice.THINK_PARSERS.values())
    reasoning |= {pair[1] for pair in choice.BUILT_IN.values()}
    assert tool <= {family.tool_parser for family in FAMILIES.values()}
    assert reasoning <= {family.reasoning_parser for family in FAMILIES.values()}


@pytest.mark.parametrize("name", TEMPLATED)
def test_the_chosen_parsers_read_the_familys_format(vllm_says, name):
    thought = "Hmm." if FAMILIES[name].thought else None
    assert vllm_says["replies"][name] == {"reasoning": thought, "calls": [["find", {"city": "Oslo"}]]}


def test_we_resolve_every_spelling_of_a_flag_as_vllm_does(vllm_says):
    watched = {*arguments.REFUSED, *arguments.READ}
    spellings = {flag: names for names in vllm_says["flags"] for flag in names}
    assert watched <= spellings.keys()
    for flag, names in spellings.items():
        expected = flag if flag in watched else None
        if not flag.startswith("--"):
            expected = next(iter(watched.intersection(names)), None)
        prefixes = (flag[:end] for end in range(3, len(flag)) if flag.startswith("--"))
        unique = [prefix for prefix in prefixes if sum(other.startswith(prefix) for other in spellings) == 1]
        for spelling in (flag, *unique):
            ours = arguments.full_name(spelling)
            assert (ours if ours in watched else None) == expected, spelling
