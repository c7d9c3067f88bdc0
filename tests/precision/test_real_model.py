"""Quantizes a real model. The checkpoints go to the usual cache, so only the first run is long."""

import pytest
import torch

from qagent_mlflow.backends.hf.load import load_model
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.precision.checkpoint import fingerprint
from qagent_mlflow.precision.quantize.build import prepare_checkpoint
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.precision.stored_format import Quantization

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNSEEN = (
    "The train left the station a few minutes after nine. Most of the passengers were asleep before it "
    "reached the edge of the city, and by the time the sun came up they were already close to the mountains. "
    "A woman near the door opened her bag, took out a sandwich and offered half of it to her neighbour."
)


def prepared(text, tokens=None):
    precision = parse_precision(text)
    checkpoint = prepare_checkpoint(MODEL, precision, QuantizeOptions(calibration_tokens=tokens))
    return checkpoint, load_model(checkpoint, precision)


def next_token_log_probabilities(loaded):
    tokens = loaded.tokenizer(UNSEEN, return_tensors="pt").to(loaded.device)
    return loaded.model(**tokens).logits[0].float().log_softmax(-1)


@pytest.mark.parametrize(
    ("text", "tokens", "stored", "most_divergence"),
    [
        ("gptq4", 2048, Quantization("gptq", 4, 64), 0.5),
        # AWQ's cost on a CPU grows with the tokens, and it needs few.
        ("awq4", 128, Quantization("awq", 4, 64), 0.5),
        ("rtn8", None, Quantization("gptq", 8, 64), 0.01),
    ],
)
def test_the_quantized_model_is_smaller_and_still_answers(text, tokens, stored, most_divergence):
    source, baseline = prepared("bf16")
    checkpoint, loaded = prepared(text, tokens)
    assert checkpoint.quantization == stored
    assert checkpoint.chat_template == source.chat_template
    assert fingerprint(checkpoint).size_bytes < 0.7 * fingerprint(source).size_bytes

    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = loaded.tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt")
    output = loaded.model.generate(**prompt.to(loaded.device), max_new_tokens=16, do_sample=False)
    assert "Paris" in loaded.tokenizer.decode(output[0, prompt["input_ids"].shape[1] :])

    ours, theirs = next_token_log_probabilities(loaded), next_token_log_probabilities(baseline)
    divergence = torch.nn.functional.kl_div(ours, theirs, log_target=True, reduction="batchmean")
    print(f"{text}: {divergence:.4f} nats a token from bf16")
    assert 0 < divergence < most_divergence
