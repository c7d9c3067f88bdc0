"""Simulates the gate's own code on made-up agents, and prints figures for docs/statistics.md."""

import argparse
import sys
from collections import Counter

import numpy as np

from benchmarks.common import Targets
from qagent_mlflow.analysis.gate.policy import Policy, restore_policy
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.manifest import StoredPolicy
from tests.support.gating import DAMAGES, HIDDEN_DAMAGES, POLICY, REFERENCE, early_stop, extended, gated
from tests.support.simulation import Agent, at_most, rate

_FEWER_CHECKS = {
    "tripwires": {"output_tokens": "off", "turns": "off"},
    "tools": {
        "margins": {"failure/wrong_write": "off"},
        "tripwires": {"failure/wrong_write": "off", "kind/success": "off"},
    },
}


def check_hidden_damage(runs: int, targets: Targets) -> None:
    def share(verdict: GateVerdict, *agents: Agent, policy: Policy = POLICY) -> float:
        return 100 * rate(runs, lambda random: gated(random, 500, 1, *agents, policy=policy) is verdict)

    for name, agents in HIDDEN_DAMAGES.items():
        failed = share(GateVerdict.FAIL, *agents)
        targets.check(f"{name}: FAIL in {failed:.1f}% at 500 x 1 (at least 95)", failed >= 95)
    fewer = restore_policy(StoredPolicy(name="fewer checks", settings=_FEWER_CHECKS))
    for equal in (Agent(), Agent(wrong_writes=0.25)):
        old, new = (share(GateVerdict.PASS, equal, equal, policy=each) for each in (fewer, POLICY))
        targets.check(
            f"An equal model with wrong writes in {equal.wrong_writes:.0%}: PASS in {new:.1f}% at 500 x 1, "
            f"against {old:.1f}% without those checks (at most 3 points less)",
            old - new <= 3,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="for each cell")
    runs = parser.parse_args().runs
    targets, false_passes = Targets(), []
    check_hidden_damage(runs, targets)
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
            false_passes += cells
            print(f"| {name}, {label} | {' | '.join(f'{100 * each:.1f}' for each in cells)} |", flush=True)
    most = at_most(0.05, runs)
    targets.check(
        f"False PASS: at most {max(false_passes):.1%} ({most:.1%} allows for chance)",
        max(false_passes) <= most,
    )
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
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
