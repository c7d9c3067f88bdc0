"""An in-process model with a real tokenizer and scripted tokens. No model is behind it."""

from contextlib import nullcontext

from transformers import AutoTokenizer

from qagent_mlflow.backends.in_process.model import LocalModel
from tests.support.episodes import SMALL_MODEL, jobs, play_on


class ScriptedDecoder:
    def __init__(self, tokenizer, replies):
        self.tokenizer, self.replies, self.prompts = tokenizer, iter(replies), []

    def running(self):
        return nullcontext({"backend": "scripted"})

    def step(self, generations, ended):
        for generation in generations:
            self.prompts.append(self.tokenizer.decode(generation.prompt))
            tokens = self.tokenizer.encode(next(self.replies))
            generation.tokens = tokens[: generation.request.max_tokens]
            generation.stopped = len(tokens) < generation.request.max_tokens


def play_in_process(template, *replies, context=8192, journal=None, **options):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    tokenizer.chat_template = template or tokenizer.chat_template
    decoder = ScriptedDecoder(tokenizer, replies)
    [episode] = play_on(LocalModel(decoder, tokenizer, context), jobs(), journal, **options)
    return episode, decoder.prompts
