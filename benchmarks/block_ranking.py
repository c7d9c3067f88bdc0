"""Sets the search's ranking of blocks against random choices of the same size, on other transcripts."""

import argparse
import random
import statistics
import sys
from pathlib import Path

from benchmarks.common import Targets
from qagent_mlflow import load_config, load_run
from qagent_mlflow.precision.blocks import HIGH_BITS, by_damage, fill_share
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.dense.divergence import Passage, divergence, load_for_scoring, predictions
from qagent_mlflow.precision.dense.rounding import rounded, weights_by_block
from qagent_mlflow.precision.dense.sensitivity import block_damage, block_sizes
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.tokenizer import load_tokenizer
from qagent_mlflow.workflows.search.transcripts import transcript_passages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the output folder of `qagent evaluate` at full precision")
    parser.add_argument("--rank-on", type=int, default=2, help="transcripts")
    parser.add_argument("--test-on", type=int, default=2, help="other transcripts")
    parser.add_argument("--draws", type=int, default=5, help="random choices of each size")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.125, 0.25, 0.5], help="at 8 bits")
    options = parser.parse_args()
    run, config, targets = load_run(options.run), load_config(options.run / "config.yaml"), Targets()
    source = inspect_checkpoint(config.model, config.revision)
    episodes = sorted(run.episodes, key=lambda each: each.key)
    found = transcript_passages(episodes, run.manifest, config, load_tokenizer(source))
    passages = [Passage(**each) for each in found]
    seen, unseen = passages[: options.rank_on], passages[options.rank_on :][: options.test_on]
    for name, part in (("Ranked", seen), ("Tested", unseen)):
        print(f"{name} on {sum(len(each.scored) for each in part)} tokens of replies", flush=True)

    model, group_size = load_for_scoring(source, source), choose_group_size(source, None)
    sizes, reference = block_sizes(model), predictions(model, unseen)
    ranked = by_damage(block_damage(model, seen, 4, group_size), sizes)
    weights = [
        (block, weight, {bits: rounded(weight, bits, group_size) for bits in (4, HIGH_BITS)})
        for block, named in weights_by_block(model).items()
        for weight in named.values()
    ]

    def with_high_bits(blocks: list[str]) -> float:
        for block, weight, levels in weights:
            weight.copy_(levels[HIGH_BITS if block in blocks else 4])
        return divergence(model, unseen, reference)

    print(f"All blocks at 4 bits: {with_high_bits([]):.3f} nats a token", flush=True)
    draw = random.Random(0)
    for share in options.shares:
        ours = with_high_bits(fill_share(ranked, sizes, share))
        orders = (draw.sample(list(sizes), len(sizes)) for _ in range(options.draws))
        others = sorted(with_high_bits(fill_share(order, sizes, share)) for order in orders)
        shown = " ".join(f"{each:.3f}" for each in others)
        targets.check(
            f"{4 + 4 * share:g} bits: ranked {ours:.3f}, against {shown} at random (below their median)",
            ours < statistics.median(others),
        )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
