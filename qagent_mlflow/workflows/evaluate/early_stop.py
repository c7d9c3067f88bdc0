"""--stop-early: ends a candidate's run once it is sure to FAIL."""

import logging

from qagent_mlflow.agent.journal import StopRule, Watcher
from qagent_mlflow.analysis.confounds import confounds
from qagent_mlflow.analysis.gate.early_stop import EarlyStop
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.forecast import Forecast
from qagent_mlflow.backends.protocol import EarlyStopping
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Manifest

logger = logging.getLogger(__name__)


def early_stop_watcher(stopping: EarlyStopping | None, baseline: Run | None) -> Watcher | None:
    if not stopping:
        return None
    if baseline is None:
        raise InputError("--stop-early needs a run to compare with. Pass --baseline SOURCE.")
    policy = load_policy(stopping.policy)

    def watch(manifest: Manifest) -> StopRule | None:
        found = confounds(baseline, Run("", (), manifest))
        other: list[str] = sorted({each.aspect for each in found if each.aspect} - policy.allowed)
        if other := other + ["rules of play"] * any(each.other_rules for each in found):
            logger.warning(
                "This run will not stop early, because it differs from the baseline in its %s. Use the "
                "baseline's settings to allow an early stop.",
                ", ".join(other),
            )
            return None
        sure = EarlyStop(baseline, policy, manifest.trials, manifest.suites)
        if not stopping.drop_unlikely:
            return sure
        tried = manifest.sweep_candidates or 1
        forecast = Forecast(baseline, policy, tried, manifest.suites, may_pause=stopping.pause_likely)
        return lambda episode: sure(episode) or forecast(episode)

    return watch
