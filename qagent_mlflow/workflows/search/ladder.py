"""Plans a search's ladder: its candidates from the smallest to the largest, fixed before any episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.analysis.order import suits_sequential_test
from qagent_mlflow.backends.checkpoint_backend import source_checkpoint
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, has_episodes
from qagent_mlflow.plan.arms import Plan, own_precision, plan_sweep
from qagent_mlflow.plan.entries import Entry, listed_precisions
from qagent_mlflow.precision.blocks import HIGH_BITS
from qagent_mlflow.precision.calibration.choice import quantizing_device
from qagent_mlflow.precision.families import awq_obstacle
from qagent_mlflow.precision.group_size import choose_group_size, fitting_group_sizes
from qagent_mlflow.precision.planned_size import Size, planned_size
from qagent_mlflow.precision.sizes import has_experts
from qagent_mlflow.report.search import shown_size
from qagent_mlflow.role import Role
from qagent_mlflow.store.baseline import StoredBaseline, plan_with_baseline, reuse_baseline

GGUF_LADDER = ("q3_k_s", "q3_k_m", "iq4_xs", "q4_k_s", "q4_k_m", "q5_k_m", "q6_k", "q8_0")
# Each mixed rung, and the share of its weights that keep 8 bits.
MIXED_SHARES = {"gptq4-mix4.5": 0.125, "gptq4-mix5": 0.25, "gptq4-mix6": 0.5}
# Stands for the default ladder until the options are complete enough to choose it.
_ANY_CANDIDATE = "placeholder=placeholder/placeholder"


@dataclass(frozen=True)
class Rung:
    label: str
    entry: Entry
    size: Size
    # For a mixed rung, whose blocks are chosen once the baseline has run.
    high_share: float = 0


@dataclass(frozen=True)
class Ladder:
    # The options to store. They list no candidates if the ladder is the default one.
    config: Config
    # The baseline's precision. It is empty if a stored baseline is reused.
    baseline: Sequence[Entry]
    stored: StoredBaseline | None
    rungs: Sequence[Rung]

    def plan(self, blocks: Mapping[str, Sequence[str]] | None = None) -> Plan:
        """Plan a sweep of the baseline and every rung. `blocks` has those of each mixed rung, by label."""
        entries: list[Entry] = []
        for rung in self.rungs:
            if blocks and blocks.get(rung.label):
                quantize = {"eight_bit_blocks": list(blocks[rung.label])}
                entries.append({"label": rung.label, "precision": "gptq4", "quantize": quantize})
            else:
                entries.append(rung.entry)
        return plan_with_baseline(
            self.config.model_copy(update={"precisions": (*self.baseline, *entries)}), self.stored
        )


def plan_ladder(given: Config) -> Ladder:
    for name in ("control", "repair"):
        if getattr(given, name):
            raise InputError(f"A search has no {name} arm. Remove `{name}`, or run `qagent sweep`.")
    config, stored = _with_baseline(given)
    baseline, listed = ((), config.precisions) if stored else (config.precisions[:1], config.precisions[1:])
    own = listed_precisions(stored.config if stored else config)[:1]
    taken = {
        stored and stored.run.name,
        *(name for precision in own for name in (precision.label, precision.name)),
    }
    entries = listed or [entry for entry in _default_entries(config) if str(entry) not in taken]
    plan = plan_sweep(
        config.model_copy(update={"precisions": (*baseline, *entries)}), stored.reused if stored else None
    )
    rungs = []
    for arm, entry in zip(plan.candidates, plan.config.precisions[len(baseline) :], strict=True):
        share = 0 if listed else MIXED_SHARES.get(arm.label, 0)
        rungs.append(Rung(arm.label, entry, _size(arm, share), share))
    rungs = _within_limits(_smallest_first(rungs, is_listed=bool(listed)), config)
    baseline = plan.config.precisions[: len(baseline)]
    # A sweep lists its precisions from the largest down, and so does the config that resumes a search.
    kept = (*baseline, *(rung.entry for rung in reversed(rungs) if listed))
    return Ladder(plan.config.model_copy(update={"precisions": kept}), baseline, stored, rungs)


def with_limit(ladder: Ladder, folder: Path | None) -> Ladder:
    """Without --limit, search with auto, unless no suite would gain or the search began without it."""
    config = ladder.config
    if config.limit is not None or config.resume:
        return ladder
    has_begun = folder and has_episodes(folder) and (folder / CONFIG_FILE).exists()
    if folder and has_begun and load_config(folder / CONFIG_FILE).limit != "auto":
        return ladder
    plan = ladder.plan()
    temperature = sampling_of(config).temperature
    counts = (planned.suite.available_tasks for planned in plan.suites.of(plan.config))
    if not any(count is None or suits_sequential_test(count, temperature) for count in counts):
        return ladder
    return replace(ladder, config=config.model_copy(update={"limit": "auto"}))


def is_too_large(size: Size, config: Config) -> bool:
    limits = ((size.bytes, config.max_size), (size.bits, config.max_bits))
    return any(value and limit and value > limit for value, limit in limits)


def _with_baseline(given: Config) -> tuple[Config, StoredBaseline | None]:
    if given.baseline and not given.precisions:
        config, stored = reuse_baseline(given.model_copy(update={"precisions": (_ANY_CANDIDATE,)}))
        return config.model_copy(update={"precisions": ()}), stored
    config, stored = reuse_baseline(given)
    if not (config.precisions or config.base_url):
        config = config.model_copy(update={"precisions": (str(own_precision(config)),)})
    return config, stored


def _default_entries(config: Config) -> list[Entry]:
    if not (config.model and not config.base_url):
        raise InputError(
            "A search makes its candidates from a model's weights. Pass --model, or list the candidates "
            "after the baseline, as in --precisions bf16=URL,int8=URL,int4=URL."
        )
    own = {"precisions": (str(own_precision(config)),), "checkpoint": ()}
    arm = replace(plan_sweep(config.model_copy(update=own)).arms[0], role=Role.BASELINE)
    if arm.backend.loads_gguf:
        return list(GGUF_LADDER)
    source, wanted = source_checkpoint(arm), config.quantize.group_size
    widest = choose_group_size(source, wanted)
    methods = ["gptq4"]
    # AWQ takes hours on a CPU.
    if (quantizing_device() == "cuda" or not arm.backend.runs_here) and not awq_obstacle(source):
        methods.append("awq4")
    entries: list[Entry] = list(methods)
    narrowest = min(fitting_group_sizes(source), default=widest)
    if not wanted and narrowest < widest:
        entries += [f"{method}-g{narrowest}" for method in methods]
    mixed = list(MIXED_SHARES)
    if not arm.backend.runs_here:
        # The blocks are ranked on this machine.
        mixed = []
    elif has_experts(source):
        # A mixture of experts can raise only its attention.
        mixed = mixed[:1]
    return [*entries, *({"label": label, "precision": "gptq4"} for label in mixed), f"gptq{HIGH_BITS}"]


def _size(arm: Arm, high_share: float) -> Size:
    if arm.is_endpoint:
        return Size(arm.precision.spec.bits, None)
    return planned_size(source_checkpoint(arm), arm.precision, arm.settings.quantize, high_share)


def _smallest_first(rungs: list[Rung], *, is_listed: bool) -> list[Rung]:
    """Sort by bytes, or else by bits. As in a sweep, the last that the user listed counts as the smallest."""
    rungs = rungs[::-1] if is_listed else rungs
    if all(rung.size.bytes for rung in rungs):
        return sorted(rungs, key=lambda rung: rung.size.bytes or 0)
    if all(rung.size.bits for rung in rungs):
        return sorted(rungs, key=lambda rung: rung.size.bits or 0)
    return rungs


def _within_limits(rungs: list[Rung], config: Config) -> list[Rung]:
    for rung in rungs:
        if (config.max_size and not rung.size.bytes) or (config.max_bits and not rung.size.bits):
            raise InputError(
                f"The size of {rung.label} is not known, so qagent cannot check it against --max-size or "
                "--max-bits. Use --max-bits with labels that name a width, such as int4, or drop the limit "
                "and list only the candidates that are small enough."
            )
    if not (kept := [rung for rung in rungs if not is_too_large(rung.size, config)]):
        raise InputError(
            f"No candidate is small enough: the smallest, {rungs[0].label}, would have "
            f"{shown_size(rungs[0].size.bits, rungs[0].size.bytes)}. Raise --max-size or --max-bits."
        )
    return kept
