"""The in-process engine against transformers' own `generate`, on tiny random models of several families."""

from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from qagent_mlflow.agent.protocols import Request
from qagent_mlflow.backends.hf import decoder as hf
from qagent_mlflow.backends.hf.draft import guess
from qagent_mlflow.backends.hf.sampler import advance
from qagent_mlflow.backends.in_process.decoding import Generation
from qagent_mlflow.manifest import Sampling

EOS = 2
SIZES = {
    "vocab_size": 40,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
    "bos_token_id": 1,
    "eos_token_id": EOS,
    "pad_token_id": 0,
}
FAMILIES = {
    "llama": ({}, True),
    "qwen3": ({}, True),
    "mistral": ({"sliding_window": 30}, True),
    "gemma3_text": ({"sliding_window": 30, "layer_types": ["sliding_attention", "full_attention"]}, True),
    "gemma2": ({"attn_logit_softcapping": 2.0}, False),
    "lfm2": ({"layer_types": ["conv", "full_attention"]}, False),
}
SHARED = [3 + (index * index) % 31 for index in range(600)]
PROMPTS = [[*SHARED, 5, 6], [*SHARED, 7], [*SHARED[:200], 9, 9, 9, 9], [11]]


def tiny(family="llama"):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZES, **FAMILIES[family][0])
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def generation(conversation, prompt, seed=0, max_tokens=30, **sampling):
    return Generation(
        Request(conversation, (), (), Sampling(**({"temperature": 0} | sampling)), max_tokens, seed), prompt
    )


def finish(decoder, generations):
    while active := [each for each in generations if not each.done]:
        decoder.step(active, [])
    return generations


def decoder_for(model):
    return hf.HfDecoder(model, SimpleNamespace(eos_token_id=EOS))


def reference(model, prompt):
    ids = torch.tensor([prompt])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=30, do_sample=False)
    return [token for token in output[0, len(prompt) :].tolist() if token != EOS]


@pytest.mark.parametrize("family", FAMILIES)
def test_two_turns_in_a_batch_equal_generate_on_each_prompt_alone(family, caplog):
    model = tiny(family)
    decoder = decoder_for(model)
    with decoder.running():
        first = finish(decoder, [generation(index, prompt) for index, prompt in enumerate(PROMPTS)])
        # One history is rewritten, as a template that drops earlier reasoning does.
        histories = [[*first[0].prompt, 4, 4], *(each.prompt + each.tokens + [8, 13] for each in first[1:])]
        second = finish(decoder, [generation(index, prompt) for index, prompt in enumerate(histories)])
    assert ("not kept across turns" not in caplog.text) is FAMILIES[family][1]
    assert model.config._attn_implementation == "eager"
    assert sum(len(each.tokens) for each in first + second) > 40
    for each in first + second:
        assert each.tokens == reference(model, each.prompt)


def test_a_shared_prompt_and_earlier_turns_are_computed_once(monkeypatch):
    monkeypatch.setattr(hf, "guess", lambda history, limit: [])
    model, computed = tiny(), []
    decoder = decoder_for(model)
    with decoder.running():
        model.register_forward_pre_hook(
            lambda _, __, given: computed.append(given["input_ids"].numel()), with_kwargs=True
        )
        first = finish(decoder, [generation(index, [*SHARED, 3 + index], max_tokens=5) for index in range(8)])
        finish(
            decoder,
            [generation(n, each.prompt + each.tokens + [8], max_tokens=5) for n, each in enumerate(first)],
        )
    assert len(SHARED) < sum(computed) < len(SHARED) + 8 * 15


def test_sampling_depends_on_the_seed_and_not_on_the_batch_or_the_guesses(monkeypatch):
    def sample(seeds):
        decoder = decoder_for(tiny())
        with decoder.running():
            batch = [generation(seed, PROMPTS[2], seed, temperature=0.3) for seed in seeds]
            return [each.tokens for each in finish(decoder, batch)]

    together = sample([1, 2, 3])
    monkeypatch.setattr(hf, "guess", lambda history, limit: [])
    assert sample([3]) == together[2:]
    assert together[0] != together[1]


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_checkpoints_generation_defaults_do_not_apply(family):
    model = tiny(family)
    expected = reference(model, PROMPTS[0])
    model.generation_config.update(repetition_penalty=5.0, no_repeat_ngram_size=1)
    assert reference(model, PROMPTS[0]) != expected
    decoder = decoder_for(model)
    with decoder.running():
        assert finish(decoder, [generation(0, PROMPTS[0])])[0].tokens == expected


@pytest.mark.parametrize(
    ("settings", "allowed"), [({}, {0, 1, 2, 3}), ({"top_k": 3}, {0, 1, 2}), ({"top_p": 0.6}, {0, 1})]
)
def test_top_k_and_top_p(settings, allowed):
    drawing = generation(0, [], temperature=1, **settings)
    logits = torch.tensor([0.4, 0.3, 0.2, 0.1]).log()
    assert {advance(drawing, logits, frozenset()) for _ in range(200)} == allowed


def test_a_guess_continues_the_latest_match():
    assert guess([1, 2, 3, 7, 1, 2, 3, 8, 9, 1, 2, 3], limit=2) == [8, 9]
    assert guess([1, 2, 3, 4], limit=5) == []
