"""Simulates `qagent search` on made-up ladders of eight, and prints figures for docs/statistics.md."""

import argparse
import sys

import numpy as np

from benchmarks.common import Targets
from qagent_mlflow.analysis.search.procedure import default_budget
from tests.support.searching import LADDERS, RUNGS, Ladders

FIXED_TASKS = 1000
BUDGET = default_budget(RUNGS, FIXED_TASKS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="searches of each ladder")
    runs, targets = parser.parse_args().runs, Targets()
    wrong, right, most, cliff = [], [], [], []
    print("| Ladder | Points lost | Wrong % | Right % | Episodes | With --limit 1000: right % | Episodes |")
    for is_greedy in (True, False):
        random, searches = np.random.default_rng(0), []
        for _ in range(runs):
            ladders = Ladders(random, is_greedy=is_greedy)
            searches.append(
                [
                    (ladders.search(losses), ladders.fixed_search(losses, FIXED_TASKS))
                    for losses in LADDERS.values()
                ]
            )
        for (name, losses), *pairs in zip(LADDERS.items(), *searches, strict=True):
            cells, means = [], []
            for found in zip(*pairs, strict=True):
                wrong.append(100 * np.mean([each.is_wrong(losses) for each in found]))
                most.append(max(each.episodes for each in found))
                means.append(np.mean([each.episodes for each in found]))
                right += [100 * np.mean([each.is_right(losses) for each in found])] if 0 in losses else []
                cells += [f"{right[-1]:.0f}" if 0 in losses else "", f"{means[-1]:,.0f}"]
            title = f"{name}, {'greedy' if is_greedy else 'sampled'}"
            row = [title, " ".join(f"{loss:g}" for loss in losses), f"{max(wrong[-2:]):.0f}", *cells]
            print(f"| {' | '.join(row)} |", flush=True)
            cliff = means if is_greedy and name == "A cliff" else cliff
    targets.check(f"Beyond the margin: at most {max(wrong):.1f}% of searches (at most 5)", max(wrong) <= 5)
    targets.check(f"Episodes: at most {max(most):,} (the budget is {BUDGET:,})", max(most) <= BUDGET)
    targets.check(
        f"A greedy cliff: {cliff[0]:,.0f} episodes, against {cliff[1]:,.0f} with --limit 1000 (at most half)",
        cliff[0] <= cliff[1] / 2,
    )
    targets.check(
        f"Right, where a rung is harmless: at least {min(right):.0f}% (at least 80)", min(right) >= 80
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
