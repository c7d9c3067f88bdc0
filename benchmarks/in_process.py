"""The hf back end beside lm-eval's own `generate_until` at each turn, on the starter suites."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.common import Targets
from qagent_mlflow.backends.chat.template import ChatTemplate
from qagent_mlflow.episode import Message
from qagent_mlflow.harness.lm_eval_models import model_under_test
from qagent_mlflow.manifest import Engine
from tests.support.episodes import CODE, SMALL_MODEL, TOOLS, jobs, play_on

BATCH = 8


class TurnByTurn:
    """Gathers the waiting turns into one call, as an agent built on lm-eval's interface would."""

    def __init__(self, lm: HFLM) -> None:
        self._lm = lm
        self._template = ChatTemplate(lm.tokenizer, None)
        self._waiting: dict[asyncio.Future, Instance] = {}

    @asynccontextmanager
    async def connect(self, options):
        yield Engine(backend="lm-eval", tool_format="prompted")

    async def reply(self, request):
        settings = {"until": [], "do_sample": False, "max_gen_toks": request.max_tokens}
        future = asyncio.get_running_loop().create_future()
        self._waiting[future] = Instance("generate_until", {}, (self._template.render(request), settings), 0)
        await asyncio.sleep(0.05)
        if not future.done():
            batch, self._waiting = self._waiting, {}
            for each, text in zip(batch, self._lm.generate_until(list(batch.values()), True), strict=True):
                each.set_result(text)
        text = await future
        return Message(role="assistant", content=text, raw=text)

    def forget(self, conversation):
        pass


def main() -> int:
    lm = HFLM(SMALL_MODEL, dtype="float32", device="cpu", batch_size=BATCH)
    todo = jobs(TOOLS, 16) + jobs(CODE, 8)
    seconds, said = [], []
    for model in (model_under_test(lm).model, TurnByTurn(lm)):
        started = time.perf_counter()
        episodes = play_on(model, todo, concurrency=BATCH, max_errors=3, max_tokens=128)
        seconds.append(time.perf_counter() - started)
        said.append([[turn.content.strip() for turn in each.messages] for each in episodes])
    same, speed_up = sum(a == b for a, b in zip(*said, strict=True)), seconds[1] / seconds[0]
    targets = Targets()
    targets.check(
        f"hf: {seconds[0]:.0f} s against {seconds[1]:.0f} s, {speed_up:.1f} times as fast (at least 3)",
        speed_up >= 3,
    )
    targets.check(
        f"{same} of {len(todo)} episodes have the same text (at least 90%)", same >= 0.9 * len(todo)
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
