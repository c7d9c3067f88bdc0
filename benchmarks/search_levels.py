"""Simulates `qagent search` on made-up ladders of eight, and prints the table of docs/search.md."""

import argparse
import sys

import numpy as np

from benchmarks.common import Targets
from tests.support.searching import LADDERS, searched


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="searches of each ladder")
    parser.add_argument("--tasks", type=int, default=1000)
    options = parser.parse_args()
    targets, wrong, right, played = Targets(), [], [], []
    print("| Ladder | Points lost | Beyond the margin % | Right % | Episodes, mean and most % |")
    random = np.random.default_rng(0)
    searches = [searched(random, options.tasks, *LADDERS.values()) for _ in range(options.runs)]
    for (name, losses), *found in zip(LADDERS.items(), *searches, strict=True):
        shares = [100 * each.share_played for each in found]
        wrong.append(100 * np.mean([each.is_wrong(losses) for each in found]))
        played.append(max(shares))
        if 0 in losses:
            right.append(100 * np.mean([each.is_right(losses) for each in found]))
        cells = [name, " ".join(f"{loss:g}" for loss in losses), f"{wrong[-1]:.1f}"]
        cells += [f"{right[-1]:.0f}" if 0 in losses else "", f"{np.mean(shares):.0f}, {max(shares):.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    targets.check(f"Beyond the margin: at most {max(wrong):.1f}% of searches (at most 5)", max(wrong) <= 5)
    targets.check(f"Episodes: at most {max(played):.1f}% of a sweep's (at most 50)", max(played) <= 50)
    targets.check(
        f"Right, where a rung is harmless: at least {min(right):.0f}% (at least 80)", min(right) >= 80
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
