"""Connects qagent_replay to its source, and pins a command's sample of the traffic in its output folder."""

import json
import logging
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow.agent.repair import automatic_suites
from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.config.options import AgentOptions, ArmSettings, Config
from qagent_mlflow.envs.replay.suite import NAME, ReplaySuite
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import has_episodes, locked, save_file
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.traffic.calibration import without_replayed
from qagent_mlflow.traffic.log import TrafficLog
from qagent_mlflow.traffic.sample import FileVersion, read_sample
from qagent_mlflow.traffic.source import experiment_in, log_files

if TYPE_CHECKING:
    from qagent_mlflow.workflows.common.arms import Plan

SAMPLE_FILE = "traffic-sample.jsonl"

logger = logging.getLogger(__name__)


def replay_suite(options: AgentOptions) -> ReplaySuite:
    """Create the suite for tasks/qagent_replay.yaml. A suite cannot itself reach MLflow."""
    return ReplaySuite(options, _open_log)


def with_pinned_traffic(plan: "Plan", folder: Path) -> "Plan":
    """Draw the sample once, so that all arms and a resumed run replay the same, even if the log grows.

    Each arm also gets its calibration text without the replayed conversations.
    """
    config = plan.config
    if NAME not in config.tasks:
        if config.traffic:
            raise InputError(f"None of these suites reads --traffic. Add {NAME} to --tasks.")
        return plan
    # A sweep's child has its parent's sample, unless it was resumed on another machine.
    inherited = config.traffic_sample if config.role else None
    path = inherited if inherited and inherited.exists() else folder / SAMPLE_FILE
    if path != inherited:
        _pin_sample(config, path)
    copies = {
        given: _calibration_copy(given, config, path, is_child=path == inherited)
        for given in {arm.settings.quantize.calibration for arm in plan.arms}
        if given
    }

    def pinned(settings: ArmSettings) -> ArmSettings:
        given = settings.quantize.calibration
        quantize = settings.quantize.model_copy(update={"calibration": given and copies[given]})
        return settings.model_copy(update={"traffic_sample": path, "quantize": quantize})

    arms = [replace(arm, settings=pinned(arm.settings)) for arm in plan.arms]
    return replace(plan, config=config.model_copy(update={"traffic_sample": path}), arms=arms)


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


def _pin_sample(config: Config, path: Path) -> None:
    # A stored baseline or a resumed run needs its own conversations, which its config says where to find.
    earlier = config.traffic_sample if config.baseline or config.resume else None
    start = path if _keeps_sample(config, path) else earlier
    suite = replay_suite(config.model_copy(update={"traffic_sample": start}))
    holds_out = config.held_out or bool(automatic_suites(config.repair) & {"", NAME})
    chosen_tasks(suite, config.model_copy(update={"held_out": holds_out}), config.limit_for(NAME))
    assert suite.sample
    sample = suite.sample
    if not ((start and start.exists()) or experiment_in(sample.source)):
        sample = sample.model_copy(update={"files": list(map(FileVersion.of, log_files(sample.source)))})
    if not path.parent.is_dir():
        # This creates the folder, or says why it cannot. A search holds the lock itself once it has begun.
        with locked(path.parent):
            pass
    if start != path or not path.exists() or len(sample.conversations) > len(read_sample(path).conversations):
        sample.save(path)


def _keeps_sample(config: Config, path: Path) -> bool:
    """Return whether the folder has episodes of its sample, and refuse to go on with other traffic."""
    folder = path.parent
    if not (path.exists() and has_episodes(folder)):
        return False
    sample = read_sample(path)
    if config.traffic != str(path) and (
        sample.source != config.traffic or any(each.is_replaced for each in sample.files)
    ):
        raise InputError(
            f"{folder} holds a replay of different traffic from what {config.traffic} contains now. Choose "
            f"another --output. To finish that replay, pass --output {folder} --traffic {path}"
        )
    if sample.seed != config.seed:
        raise InputError(
            f"{folder} holds a replay with --seed {sample.seed}. Pass that seed to resume it, or choose "
            "another --output."
        )
    return True


def _calibration_copy(given: Path, config: Config, sample: Path, *, is_child: bool) -> Path:
    """Return a file beside the sample that has the calibration text without the replayed conversations."""
    copy = sample.with_name(f"calibration-{content_hash(str(given))[:8]}.jsonl")
    # A log that is still being written would give other samples each time, and so other weights.
    is_kept = copy.exists() and (is_child or (str(given) == config.traffic and has_episodes(copy.parent)))
    samples = read_samples(copy if is_kept else given)
    kept = without_replayed(samples, read_sample(sample).conversations)
    if not kept:
        raise InputError(
            f"The calibration text {given} holds only conversations that are replayed, which would make the "
            "quantized model look better than it is. Lower --limit, or calibrate on other traffic."
        )
    if not is_kept or len(kept) < len(samples):
        logger.info(
            "Calibrating on %d samples of %s, after leaving out those that are replayed.", len(kept), given
        )
        save_file(copy, "".join(f"{json.dumps(each)}\n" for each in kept))
    return copy
