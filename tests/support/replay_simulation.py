"""Made-up replays whose true rates are known, through the gate's own checks. No model is behind them.

The recording comes from another model, so the sampled baseline agrees with about three calls in four. Each
decision has a logit of its own, N(0, 1.5^2), and each conversation N(0, 1) more. Both arms share these.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks
from qagent_mlflow.analysis.gate.results import verdict_of
from qagent_mlflow.analysis.paired import Paired
from tests.support.gating import POLICY

_TOOL_SHARES = 0.7 ** np.arange(8) / np.sum(0.7 ** np.arange(8))
_CALLS = 0.7
# The logits of the same action, then of the same tool, and then of the same arguments.
_LOGITS = (4.2, 3.8, 2.4)
_BASELINE_AGREEMENT = 0.775


@dataclass(frozen=True)
class Replayer:
    # The points of all recorded calls in which it changes an argument that the baseline would not.
    changed_arguments: float = 0
    cut_off: float = 0.02


def replay_evidence(random, conversations, decisions, candidate):
    """The baseline and a candidate, on conversations of `decisions` decisions on average."""
    owners = np.repeat(np.arange(conversations), 1 + random.poisson(decisions - 1, conversations))
    is_call = random.random(len(owners)) < _CALLS
    tools = np.where(is_call, random.choice(len(_TOOL_SHARES), len(owners), p=_TOOL_SHARES), -1)
    chances = expit(np.add.outer(_LOGITS, random.normal(random.normal(size=conversations)[owners], 1.5)))
    tables = (_measures(random, each, owners, tools, chances) for each in (Replayer(), candidate))
    return Paired("qagent_replay", "replay", *tables)


def replay_verdict(evidence):
    return verdict_of(run_checks([evidence], POLICY, MultipleTesting()))


def _measures(random, replayer, owners, tools, chances):
    def total(values):
        return np.bincount(owners, values)[:, np.newaxis]

    def share(values, among):
        return total(values & among) / np.where(total(among) > 0, total(among), np.nan)

    action, tool, arguments = np.logical_and.accumulate(random.random(chances.shape) < chances)
    damage, cut, error = random.random((3, len(owners)))
    arguments &= damage >= replayer.changed_arguments / 100 / _BASELINE_AGREEMENT
    whole, every = cut >= replayer.cut_off, np.ones(len(owners), bool)
    calls = whole & (tools >= 0)
    # One wrong call in ten breaks its schema, and another has an identifier that it made up.
    errors = total(calls & ~arguments & (error < 0.1))
    return {
        "success": share(whole & np.where(tools >= 0, arguments, action), every),
        "agreement/action": share(action, whole),
        "agreement/tool": share(tool, calls),
        "agreement/arguments": share(arguments, calls),
        "ungrounded_ids": total(calls & ~arguments & (error > 0.9)),
        "errors/bad_arguments": errors,
        "errors/all": errors,
        "errors/malformed_call": 0 * errors,
        "errors/unknown_tool": 0 * errors,
        "termination/cut_off": share(~whole, every),
        "termination/empty_reply": 0 * errors,
        "termination/context_overflow": 0 * errors,
        "turns": total(every),
        "output_tokens": total(random.lognormal(4.5, 0.6, len(owners))),
    } | {
        f"tool/t{number}/agreement/arguments": share(arguments, whole & (tools == number))
        for number in range(len(_TOOL_SHARES))
    }
