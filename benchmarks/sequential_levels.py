"""Simulates --limit auto through its own scheduler and test, and prints figures for docs/statistics.md."""

import argparse
import sys
from collections import Counter, defaultdict

import numpy as np

from benchmarks.common import Targets
from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks
from qagent_mlflow.analysis.gate.decision import tasks_for_verdict
from qagent_mlflow.analysis.gate.policy import restore_policy
from qagent_mlflow.analysis.gate.results import GateVerdict, verdict_of
from qagent_mlflow.analysis.paired import first_tasks
from qagent_mlflow.manifest import StoredPolicy
from tests.support.gating import DAMAGES, HIDDEN_DAMAGES, POLICY, SUCCESS_ALONE, evidence_of, fixed_verdict
from tests.support.playing import CAP, Trial, as_greedy, pair_played
from tests.support.simulation import FALSE_ALARMS, NEVER_SEEN, Agent, at_most, draw

PASS, FAIL = GateVerdict.PASS, GateVerdict.FAIL
FIXED_TASKS, MOST_STARTS = 500, 4
# Each with its share of differing tasks if it is greedy, the right verdict, and the most episodes together
# and in turns.
CANDIDATES = {
    "Greedy, 2% of tasks differ": (Agent(), 0.02, PASS, 330, 450),
    "40 points worse": (Agent(0.1), None, FAIL, 120, 250),
    "17 points worse": (Agent(0.33), None, FAIL, 800, 1000),
    "Equal and sampled": (Agent(), None, PASS, 1450, 1700),
}
HARMS = {
    "A 0.05 channel x 2.5": (Agent(), Agent(factors={"bad_arguments": 2.5})),
    **HIDDEN_DAMAGES,
}
# The policy without its checks of text, endings, claims and prompt length, to show what they cost.
_LATER_CHECKS = [*FALSE_ALARMS, *NEVER_SEEN, "prompt/success"]
FEWER_CHECKS = restore_policy(
    StoredPolicy(
        name="fewer checks",
        settings={
            "tripwires": dict.fromkeys(_LATER_CHECKS, "off"),
            "tools": {"tripwires": {"false_claims": "off", "deleted_records": "off"}},
        },
    )
)


def tables_of(random, baseline, candidate, differing=None, tasks=CAP):
    first, second = draw(random, tasks, 1, baseline, candidate)
    return first, as_greedy(random, first, second, differing) if differing else second


def fixed_then_anew(random, tables, candidate, differing) -> tuple[GateVerdict, int]:
    """Play 500 tasks, and after an INCONCLUSIVE as many new ones as the gate says are needed."""
    checks = run_checks([first_tasks(evidence_of(tables), FIXED_TASKS)], POLICY, MultipleTesting())
    if (verdict := verdict_of(checks)) is not GateVerdict.INCONCLUSIVE:
        return verdict, 2 * FIXED_TASKS
    undecided = [check for check in checks if check.blocking and check.verdict is verdict]
    bounds = [check for check in undecided if check.rule.is_bound]
    tasks = min(max((bounds and tasks_for_verdict(bounds, FIXED_TASKS)) or CAP, FIXED_TASKS), CAP)
    again = tables_of(random, Agent(), candidate, differing, tasks)
    return fixed_verdict(again, tasks), 2 * (FIXED_TASKS + tasks)


def check_costs(runs: int, targets: Targets) -> None:
    print(
        "| Candidate | Right % | Judged | Together | Engines busy % | Taking turns | Starts an arm "
        "| Judged, fewer checks | Fixed, then anew | Right % |"
    )
    for name, (candidate, differing, right, most_together, most_in_turns) in CANDIDATES.items():
        random, verdicts, found = np.random.default_rng(0), Counter[GateVerdict](), defaultdict(list)
        for _ in range(runs):
            tables = tables_of(random, Agent(), candidate, differing)
            trial = Trial(*tables)
            verdicts[trial.verdict] += 1
            found["judged"].append(2 * trial.after(CAP).tasks)
            found["fewer"].append(2 * Trial(*tables, policy=FEWER_CHECKS).after(CAP).tasks)
            for way in ("together", "turns"):
                *played, busy = pair_played(random, trial, together=way == "together")
                found[way].append(sum(len(run.done) for run in played))
                found[f"busy {way}"].append(100 * busy)
            found["starts"].append(max(run.starts for run in played))
            verdict, episodes = fixed_then_anew(random, tables, candidate, differing)
            found["fixed"].append(episodes)
            found["fixed right"].append(100 * (verdict is right))
        mean, share = {key: float(np.mean(values)) for key, values in found.items()}, verdicts[right] / runs
        cells = [f"{mean[key]:,.0f}" for key in ("judged", "together", "busy together", "turns")]
        cells += [
            f"{mean['starts']:.1f}",
            *(f"{mean[key]:,.0f}" for key in ("fewer", "fixed", "fixed right")),
        ]
        print(f"| {name}: {right} | {100 * share:.1f} | {' | '.join(cells)} |", flush=True)
        targets.check(f"{name}: right in {share:.1%} (at least 98)", share >= 0.98)
        for way, most in (("together", most_together), ("turns", most_in_turns)):
            targets.check(f"{name}, {way}: {mean[way]:,.0f} episodes (at most {most:,})", mean[way] <= most)
        targets.check(
            f"{name}: {mean['starts']:.1f} starts (at most {MOST_STARTS})", mean["starts"] <= MOST_STARTS
        )
        if right is PASS:
            failed = verdicts[FAIL] / runs
            targets.check(f"{name}: FAIL in {failed:.1%} (at most 1)", failed <= 0.01)


def check_harms(runs: int, targets: Targets) -> None:
    for name, (baseline, candidate) in HARMS.items():
        random = np.random.default_rng(0)
        found = [Trial(*tables_of(random, baseline, candidate)).after(CAP) for _ in range(runs)]
        passed, failed = (np.mean([each.verdict is verdict for each in found]) for verdict in (PASS, FAIL))
        episodes = 2 * np.mean([each.tasks for each in found])
        targets.check(
            f"{name}: PASS in {passed:.1%} (at most 5), FAIL in {failed:.1%}, {episodes:,.0f} episodes",
            passed <= 0.05,
        )
    for name, harm in (("Greedy wrong writes", _wrong_writes), ("A greedy kind collapses", _collapse)):
        random = np.random.default_rng(0)
        passed = np.mean([Trial(*harm(random)).verdict is PASS for _ in range(runs)])
        targets.check(f"{name}: PASS in {passed:.1%} (at most 5)", passed <= 0.05)


def _wrong_writes(random):
    """The candidate repeats its baseline, but 8% of its tasks more end in a wrong write."""
    baseline, candidate = tables_of(random, Agent(), Agent(), 0.02)
    wrong = (random.random((CAP, 1)) < 0.08 / 0.48) * (1 - candidate["success"])
    return baseline, candidate | {"failure/wrong_write": np.maximum(candidate["failure/wrong_write"], wrong)}


def _collapse(random):
    baseline, candidate = tables_of(random, Agent(0.8), Agent(0.8), 0.02)
    candidate["success"][::20] = 0
    return baseline, candidate


def check_margin(runs: int, targets: Targets) -> None:
    """No other check stands in the way of a PASS here. The next step doubles the cap."""
    most = at_most(0.05, runs)
    for name, agents in DAMAGES.items():
        random, passes = np.random.default_rng(0), Counter[str]()
        for _ in range(runs):
            tables = [{"success": table["success"]} for table in draw(random, 2 * CAP, 1, *agents)]
            standing = Trial(*tables, policy=SUCCESS_ALONE).after(2 * CAP)
            passes["--limit auto"] += standing.verdict is PASS and standing.tasks <= CAP
            passes["--limit auto, then its next step"] += standing.verdict is PASS
            verdict = fixed_verdict(tables, FIXED_TASKS, SUCCESS_ALONE)
            passes["500 tasks"] += verdict is PASS
            if verdict is GateVerdict.INCONCLUSIVE:
                verdict = Trial(*tables, MultipleTesting(1), SUCCESS_ALONE, FIXED_TASKS + 1).verdict
            passes["500 tasks, then two next steps"] += verdict is PASS
        for way, count in passes.items():
            targets.check(
                f"At the margin, {name.lower()}, {way}: PASS in {count / runs:.1%} (at most 5, and "
                f"{most:.1%} allows for chance)",
                count / runs <= most,
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=200, help="for each candidate. The margin has ten times as many."
    )
    runs, targets = parser.parse_args().runs, Targets()
    check_costs(runs, targets)
    check_harms(runs // 2, targets)
    check_margin(10 * runs, targets)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
