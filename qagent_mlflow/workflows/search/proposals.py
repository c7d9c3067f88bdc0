"""What a search stores about its ladder, so that a resumed search tries the very same candidates."""

import logging
import tempfile
from pathlib import Path
from typing import Literal

from pydantic import Field

from qagent_mlflow.analysis.order import shuffle_key
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.backends.checkpoint_backend import source_checkpoint
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.episode import Record, parse_record
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.output_folder import EPISODES_FILE, LADDER_FILE, save_file
from qagent_mlflow.io.text import read_text
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.precision.blocks import ATTENTION, by_damage, fill_share
from qagent_mlflow.precision.calibration.choice import quantizing_device
from qagent_mlflow.precision.checkpoint import download
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.quantize.process import run_worker
from qagent_mlflow.precision.sizes import has_experts
from qagent_mlflow.precision.tokenizer import load_tokenizer
from qagent_mlflow.tracking import results
from qagent_mlflow.workflows.search.ladder import Ladder
from qagent_mlflow.workflows.search.transcripts import transcript_passages

# The scenarios whose transcripts rank the blocks are no evidence for a mixed rung, so they are few.
_SCENARIOS_FOR_EACH, _FEWEST = 25, 2
_MOST = {"cuda": 32, "cpu": 4}

logger = logging.getLogger(__name__)


class Proposals(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    labels: tuple[str, ...]
    # The 8-bit blocks of each mixed rung, by its label. None until the blocks have been ranked.
    blocks: dict[str, list[str]] | None = None
    # The suite and the name of each scenario whose transcript ranked them.
    seen: tuple[tuple[str, str], ...] = ()


def read_proposals(ladder: Ladder, folder: Path) -> Proposals:
    """Return the folder's proposals. Another ladder is refused, since alpha was shared out over this one."""
    labels, file = tuple(rung.label for rung in ladder.rungs), folder / LADDER_FILE
    if not (file.exists() and any(folder.glob(f"*/{EPISODES_FILE}"))):
        return Proposals(labels=labels)
    stored = parse_record(Proposals, read_text(file, "ladder file"), str(file))
    if stored.labels != labels:
        raise InputError(
            f"{folder} holds a search of different candidates: {', '.join(stored.labels)}. Use the same "
            "options to resume it, or choose another --output."
        )
    return stored


def save_proposals(proposals: Proposals, folder: Path) -> None:
    save_file(folder / LADDER_FILE, proposals.model_dump_json(indent=2) + "\n")
    results.log_files([folder / LADDER_FILE])


def propose_blocks(
    proposals: Proposals, ladder: Ladder, plan: Plan, arm: Arm, baseline: Run, folder: Path
) -> Proposals:
    """Rank the blocks by their divergence on the baseline's own replies, and fill each mixed rung's share."""
    assert baseline.manifest
    source = source_checkpoint(arm)
    first = {
        (episode.suite, scenario_of(episode.task_id, episode.labels)): episode
        for episode in baseline.facts
        if episode.scored
    }
    count = min(max(len(first) // _SCENARIOS_FOR_EACH, _FEWEST), _MOST[quantizing_device()])
    seen = sorted(first, key=lambda scenario: shuffle_key(*scenario))[:count]
    episodes = (baseline.episodes[first[scenario].index] for scenario in seen)
    suites = plan.suites.of(arm.settings)
    passages = list(transcript_passages(episodes, baseline.manifest, suites, load_tokenizer(source)))
    if not passages:
        raise RunError(
            "Could not choose the blocks to keep at 8 bits, because the baseline's transcripts hold no "
            "reply. Check the baseline's episodes."
        )
    logger.info(
        "Measuring which of the model's blocks suffer most from rounding, on %d of the baseline's "
        "transcripts",
        len(passages),
    )
    group_size = choose_group_size(source, arm.settings.quantize.group_size)
    job = {
        "source": str(download(source)),
        "passages": passages,
        "bits": arm.precision.bits,
        "group_size": group_size,
    }
    with tempfile.TemporaryDirectory() as scratch:
        found = run_worker(
            "sensitivity_worker", job, "rank the blocks", Path(scratch), folder / "ranking.log"
        )
    ranked = by_damage(found["damage"], found["sizes"])
    ranked = [block for block in ranked if block.endswith(ATTENTION) or not has_experts(source)]
    blocks = {
        rung.label: fill_share(ranked, found["sizes"], rung.high_share)
        for rung in ladder.rungs
        if rung.high_share
    }
    return Proposals(labels=proposals.labels, blocks=blocks, seen=tuple(seen))
