"""Simulates the gate on replays of 500 conversations, and prints figures for docs/statistics.md."""

import argparse
import sys
from collections import Counter

import numpy as np

from benchmarks.common import Targets
from qagent_mlflow.analysis.gate.results import GateVerdict
from tests.support.replay_simulation import Replayer, replay_evidence, replay_verdict

CONVERSATIONS = 500
# Each with the least and the most that may pass, in percent.
CANDIDATES = {
    "An equal sampled model": (Replayer(), 75, 100),
    "10 more points of changed arguments": (Replayer(changed_arguments=10), 0, 5),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="for each row")
    runs = parser.parse_args().runs
    targets = Targets()
    for decisions in (1, 5):
        for name, (candidate, least, most) in CANDIDATES.items():
            random, verdicts, changes = np.random.default_rng(0), Counter[GateVerdict](), []
            for _ in range(runs):
                evidence = replay_evidence(random, CONVERSATIONS, decisions, candidate)
                verdicts[replay_verdict(evidence)] += 1
                changes.append([each.mean() for each in evidence.observed("agreement/arguments")])
            before, after = 100 * np.mean(changes, axis=0)
            passed, failed = (100 * verdicts[each] / runs for each in (GateVerdict.PASS, GateVerdict.FAIL))
            targets.check(
                f"{name}, {decisions} decision(s) a conversation, agreement/arguments from {before:.1f}% to "
                f"{after:.1f}%: PASS in {passed:.1f}% ({least} to {most}), FAIL in {failed:.1f}%",
                least <= passed <= most,
            )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
