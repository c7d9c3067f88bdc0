"""--stop-early: ends a candidate's run once it is sure to FAIL."""

import logging
from collections.abc import Sequence
from functools import partial

from qagent_mlflow.agent.journal import EarlyEnd, StopRule, Watcher
from qagent_mlflow.analysis.confounds import confounds
from qagent_mlflow.analysis.gate.conditions import check_confounds
from qagent_mlflow.analysis.gate.early_stop import EarlyStop
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.forecast import Forecast
from qagent_mlflow.backends.protocol import EarlyStopping
from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.report.conditions import stop_reason

logger = logging.getLogger(__name__)


def early_stop_watcher(stopping: EarlyStopping, baseline: Run, policy: Policy) -> Watcher:
    def watch(manifest: Manifest) -> StopRule | None:
        if differing := list(check_confounds(confounds(baseline, Run("", (), manifest)), policy)):
            logger.warning(
                "This run will not stop early, because it differs from the baseline in its %s. Use the "
                "baseline's settings to allow an early stop.",
                ", ".join(sorted(condition.aspect or "rules of play" for condition in differing)),
            )
            return None
        tests: list[EarlyStop | Forecast] = [EarlyStop(baseline, policy, manifest.trials, manifest.suites)]
        if stopping.drop_unlikely:
            tried = manifest.sweep_candidates or 1
            tests.append(Forecast(baseline, policy, tried, manifest.suites, may_pause=stopping.pause_likely))
        return partial(_first_stop, tests)

    return watch


def _first_stop(tests: Sequence[EarlyStop | Forecast], episode: Episode) -> EarlyEnd | None:
    for test in tests:
        if stop := test(episode):
            return EarlyEnd(stop.kind, stop_reason(stop))
    return None
