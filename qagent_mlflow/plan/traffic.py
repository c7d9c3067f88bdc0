"""Pins a command's sample of the traffic in its output folder."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.agent.repair import automatic_suites
from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.envs.catalog import build_suite, catalog
from qagent_mlflow.envs.replay.suite import NAME, ConversationsGone, ReplaySuite
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import SAMPLE_FILE, has_episodes, locked, save_file
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.traffic.calibration import without_replayed
from qagent_mlflow.traffic.sample import FileVersion, Sample, read_sample
from qagent_mlflow.traffic.source import experiment_in, log_files

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EarlierReplay:
    """A run whose conversations must be replayed again: a stored baseline, or a run that is resumed."""

    run: Run
    # Where its sample was kept. On another machine, that file is gone.
    sample: Path | None


def with_pinned_traffic(plan: Plan, folder: Path, earlier: EarlierReplay | None = None) -> Plan:
    """Draw the sample once, so that all arms and a resumed run replay the same, even if the log grows.

    Each arm also gets its calibration text without the replayed conversations.
    """
    config, path = plan.config, folder / SAMPLE_FILE
    if NAME not in config.tasks:
        if config.traffic:
            raise InputError(f"None of these suites reads --traffic. Add {NAME} to --tasks.")
        return plan
    _pin_sample(config, path, earlier)
    copies = {
        given: _calibration_copy(given, config, path)
        for given in {arm.settings.quantize.calibration for arm in plan.arms}
        if given
    }

    def pinned(settings: ArmSettings) -> ArmSettings:
        given = settings.quantize.calibration
        quantize = settings.quantize.model_copy(update={"calibration": given and copies[given]})
        return settings.model_copy(update={"traffic_sample": path, "quantize": quantize})

    arms = [replace(arm, settings=pinned(arm.settings)) for arm in plan.arms]
    return replace(plan, config=config.model_copy(update={"traffic_sample": path}), arms=arms)


def _pin_sample(config: Config, path: Path, earlier: EarlierReplay | None) -> None:
    is_kept = _keeps_sample(config, path)
    suite = build_suite(catalog()[NAME].target, config.model_copy(update={"traffic_sample": None}))
    assert isinstance(suite, ReplaySuite)
    suite.describe()
    if is_kept:
        suite.sample = read_sample(path).model_copy(update={"source": config.traffic})
    elif earlier:
        suite.sample = _earlier_sample(suite, config, earlier)
    kept = len(suite.sample.conversations) if suite.sample and is_kept else 0
    holds_out = config.held_out or bool(automatic_suites(config.repair) & {"", NAME})
    chosen_tasks(suite, config.model_copy(update={"held_out": holds_out}), config.limit_for(NAME))
    assert suite.sample
    sample = suite.sample
    if len(sample.conversations) <= kept:
        return
    if not (is_kept or earlier or experiment_in(sample.source)):
        sample = sample.model_copy(update={"files": list(map(FileVersion.of, log_files(sample.source)))})
    if not path.parent.is_dir():
        # This creates the folder, or says why it cannot. A search holds the lock itself once it has begun.
        with locked(path.parent):
            pass
    sample.save(path)


def _earlier_sample(suite: ReplaySuite, config: Config, earlier: EarlierReplay) -> Sample | None:
    manifest = earlier.run.manifest
    hashes = {episode.task_id: episode.task_hash for episode in earlier.run.facts if episode.suite == NAME}
    # With another seed the runs cannot pair, which a later check explains.
    if not (manifest and hashes) or manifest.seed != config.seed:
        return None
    if earlier.sample and earlier.sample.is_file():
        sample = read_sample(earlier.sample)
        if hashes.keys() <= {conversation.id for conversation in sample.conversations}:
            return sample.model_copy(update={"source": config.traffic, "files": []})
    planned = manifest.suites[NAME]
    try:
        sample = suite.sample_again(hashes, config.seed, planned.tasks)
    except ConversationsGone as error:
        renew = " Or play a new baseline, by a sweep without --baseline." if config.baseline else ""
        raise InputError(f"{config.baseline or config.resume}: {error}{renew}") from None
    # If the run played the whole log, the conversations that have come since are no part of its test.
    return sample.model_copy(update={"total": planned.available_tasks or sample.total})


def _keeps_sample(config: Config, path: Path) -> bool:
    """Return whether the folder has episodes of its sample, and refuse to go on with other traffic."""
    folder = path.parent
    if not (path.exists() and has_episodes(folder)):
        return False
    sample = read_sample(path)
    if config.traffic != str(path) and (
        sample.source != config.traffic or any(file.is_replaced for file in sample.files)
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


def _calibration_copy(given: Path, config: Config, sample: Path) -> Path:
    """Return a file beside the sample that has the calibration text without the replayed conversations."""
    copy = sample.with_name(f"calibration-{content_hash(str(given))[:8]}.jsonl")
    # A log that is still being written would give other samples each time, and so other weights.
    is_kept = copy.exists() and str(given) == config.traffic and has_episodes(copy.parent)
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
        save_file(copy, "".join(f"{json.dumps(text)}\n" for text in kept))
    return copy
