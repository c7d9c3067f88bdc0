"""The in-process engine on CUDA's kernels, against transformers' own `generate` and forward pass."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.backends.hf.test_decoder import EOS, FAMILIES, PROMPTS, SIZES, decoder_for, finish, generation

# The head size of real models, which decides the attention kernel.
WIDER = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 128, "initializer_range": 0.06}


def tiny(family, dtype):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZES | WIDER | FAMILIES[family][0])
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager", dtype=dtype).eval().cuda()


def two_turns(model):
    decoder = decoder_for(model)
    with decoder.running() as facts:
        first = finish(decoder, [generation(index, prompt) for index, prompt in enumerate(PROMPTS)])
        histories = [[*first[0].prompt, 4, 4], *(each.prompt + each.tokens + [8, 13] for each in first[1:])]
        second = finish(decoder, [generation(index, prompt) for index, prompt in enumerate(histories)])
    assert (facts["device"], facts["compute_dtype"]) == ("cuda", str(model.dtype).removeprefix("torch."))
    assert sum(len(each.tokens) for each in first + second) > 40
    return first + second


@torch.inference_mode()
def logits_along(model, reply):
    ids = torch.tensor([reply.prompt + reply.tokens], device="cuda")
    return model(ids).logits[0, len(reply.prompt) - 1 : -1].float()


@pytest.mark.parametrize("family", FAMILIES)
def test_in_float32_a_batch_equals_generate_on_each_prompt_alone(family, caplog):
    model = tiny(family, torch.float32)
    for reply in two_turns(model):
        ids = torch.tensor([reply.prompt], device="cuda")
        output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=30, do_sample=False)
        assert reply.tokens == [token for token in output[0, ids.shape[1] :].tolist() if token != EOS]
    assert ("not kept across turns" not in caplog.text) is FAMILIES[family][1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_in_16_bits_each_token_is_the_best_to_within_rounding(family, dtype, caplog):
    """Rounding can break a near tie either way, and then two correct replies part."""
    model = tiny(family, dtype)
    exact = copy.deepcopy(model).float()
    for reply in two_turns(model):
        if reply.tokens:
            logits = logits_along(exact, reply)
            rounding = (logits_along(model, reply) - logits).abs().max()
            assert rounding < logits.std() / 4, "this bound would let a wrong token through"
            chosen = logits[range(len(reply.tokens)), reply.tokens]
            assert (logits.amax(1) - chosen).max() <= 2 * rounding
    assert ("not kept across turns" not in caplog.text) is FAMILIES[family][1]


def sample(model, seeds):
    decoder = decoder_for(model)
    with decoder.running():
        batch = [generation(seed, PROMPTS[2], seed, temperature=0.7, top_p=0.9, top_k=20) for seed in seeds]
        return [each.tokens for each in finish(decoder, batch)]


def test_in_float32_a_seed_draws_the_same_alone_in_a_batch_and_on_the_cpu():
    model = tiny("llama", torch.float32)
    together = sample(model, [1, 2, 3])
    assert together[0] != together[1]
    assert sample(model, [3]) == together[2:]
    assert sample(model.cpu(), [1, 2, 3]) == together


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
def test_in_16_bits_the_same_batch_draws_the_same(dtype):
    model = tiny("llama", dtype)
    together = sample(model, [1, 2, 3])
    assert together[0] != together[1]
    assert sample(model, [1, 2, 3]) == together
