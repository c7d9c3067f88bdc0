"""Connects qagent_replay to its source. A suite cannot itself reach MLflow."""

import logging
import tempfile
import weakref
from pathlib import Path

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.replay.suite import ReplaySuite
from qagent_mlflow.traffic.log import TrafficLog
from qagent_mlflow.traffic.source import experiment_in, log_files

logger = logging.getLogger(__name__)


def replay_suite(options: AgentOptions) -> ReplaySuite:
    return ReplaySuite(options, _open_log)


def _open_log(source: str) -> TrafficLog:
    logger.info("Reading the traffic %s", source)
    if not (experiment := experiment_in(source)):
        return TrafficLog(log_files(source), source)
    from qagent_mlflow.tracking.trace_export import export_traces

    scratch = tempfile.TemporaryDirectory()
    export_traces(experiment, path := Path(scratch.name, "traces"))
    log = TrafficLog([path], source)
    weakref.finalize(log, scratch.cleanup)
    return log
