"""Simulates the gate's own code on made-up agents, and prints the tables of docs/gates.md."""

import argparse
from collections import Counter

import numpy as np

from qagent_mlflow.analysis.gate.checks import GateVerdict
from tests.support.gating import DAMAGES, REFERENCE, early_stop, extended, gated
from tests.support.simulation import Agent, rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="for each cell")
    runs = parser.parse_args().runs
    sizes = (5, 30, 114, 232, 500, 1000)
    print(f"| False PASS % at the margin | {' | '.join(map(str, sizes))} |")
    for name, (baseline, candidate) in DAMAGES.items():
        for label, play in (("one look", gated), ("extended until it passes", extended)):
            cells = [
                rate(
                    runs,
                    lambda r, n=n, a=(baseline, candidate), f=play: (
                        f(r, n, 1, *a, alone=True) is GateVerdict.PASS
                    ),
                )
                for n in sizes
            ]
            print(f"| {name}, {label} | {' | '.join(f'{100 * each:.1f}' for each in cells)} |", flush=True)
    print("\n| Candidate | Design | PASS % | FAIL % |")
    for name, baseline, candidate, design, *_ in REFERENCE:
        random = np.random.default_rng(0)
        found = Counter(gated(random, *design, baseline, candidate) for _ in range(runs))
        shares = (f"{100 * found[outcome] / runs:.0f}" for outcome in (GateVerdict.PASS, GateVerdict.FAIL))
        print(f"| {name} | {design[0]} x {design[1]} | {' | '.join(shares)} |", flush=True)
    print("\n| Points worse | Design | Stopped % | Episodes saved % |")
    for points in (7.5, 17, 30):
        for design in ((114, 4), (500, 1)):
            random = np.random.default_rng(0)
            used = np.array([early_stop(random, *design, Agent(0.5 - points / 100)) for _ in range(runs)])
            stopped, saved = 100 * np.mean(used < 1), 100 * (1 - used.mean())
            print(f"| {points:g} | {design[0]} x {design[1]} | {stopped:.1f} | {saved:.0f} |", flush=True)


if __name__ == "__main__":
    main()
