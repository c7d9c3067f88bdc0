"""The manifest: all that defines a run, stored beside its episodes."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue

from qagent_mlflow.episode import Episode, Record, SuiteKind, parse_record
from qagent_mlflow.io.text import read_text
from qagent_mlflow.migrations import upgrade_manifest
from qagent_mlflow.role import Role

ToolFormat = Literal["native", "prompted"]

FLOAT_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
# The floating-point formats that only vLLM runs. It can make them from 16-bit weights as it loads those.
LOW_FLOAT_METHODS = ("fp8", "nvfp4", "mxfp4")
_FLOAT_CLAIM = re.compile(r"(bf16|fp16|fp32|fp8)(?:[-_.]|$)")
_INTEGER_CLAIM = re.compile(r"(gptq|awq|rtn)(?:[-_]?(?:int|w)?([1-8])(?:bit|a16)?)?(?:[-_.]|$)")
_FP4_CLAIM = re.compile(r"(nvfp4|mxfp4)(?:[-.]|$)")
_GGUF_CLAIM = re.compile(r"(q([2-8])_(?:[01]|k(?:_[sml])?)|iq([1-4])_(?:x{0,2}s|m|nl))(?:[-.]|$)")
# Words such as int4, nvfp4, w4a16, 4bit, q8 and q5_k_m.
_WIDTH_CLAIM = re.compile(
    r"(?:^|[-_.])(?:(?:gptq|awq|rtn|int|nf|(?:nv|mx)?fp)([1-8])|w([1-8])a\d+|([1-8])-?bits?"
    r"|q([48])|i?q([1-8])_(?:[01kms]|x+s|nl))(?:[-_.]|$)"
)
_MOST_MODELS = 10


class PrecisionSpec(Record):
    """A precision as data. A field is None where nothing is known."""

    # float, fp8, nvfp4, mxfp4, gptq, awq, rtn or gguf.
    method: str | None = None
    # The bits of one weight.
    bits: int | None = None
    # The torch type that unquantized weights are converted to as they load.
    dtype: str | None = None
    # True for weights that are known to be quantized, though not how.
    quantized: bool = False
    # The type that llama-quantize knows the weights by, such as q4_k_m.
    gguf_type: str | None = None

    @classmethod
    def of_label(cls, label: str) -> "PrecisionSpec":
        """Read what a user's label claims, such as `bf16`, `awq4-g64` or `llama-q4_k_m`.

        This is the only place that reads a label. Everything later uses its result.
        """
        if claim := _FLOAT_CLAIM.match(label):
            if claim[1] == "fp8":
                return cls(method="fp8", bits=8)
            return cls(method="float", bits=int(claim[1][2:]), dtype=FLOAT_DTYPES[claim[1]])
        if claim := _INTEGER_CLAIM.match(label):
            return cls(method=claim[1], bits=int(claim[2]) if claim[2] else None)
        if claim := _FP4_CLAIM.match(label):
            return cls(method=claim[1], bits=4)
        if claim := _GGUF_CLAIM.match(label):
            # q4_k is llama.cpp's short name for q4_k_m.
            name = f"{claim[1]}_m" if claim[1] in ("q3_k", "q4_k", "q5_k") else claim[1]
            return cls(method="gguf", bits=int(claim[2] or claim[3]), gguf_type=name)
        # A free label may still name a width, in a word of its own. What follows `kv` is about the KV cache.
        weights_part = re.split(r"(?:^|[-_.])kv", label)[0]
        claim = _WIDTH_CLAIM.search(weights_part)
        named = bool(re.search(r"(?:^|[-_.])(gptq|awq|rtn)(?:[-_.]|$)", weights_part))
        return cls(bits=int(next(filter(None, claim.groups()))) if claim else None, quantized=named)

    @property
    def is_quantized(self) -> bool:
        return self.quantized or self.method not in (None, "float") or (self.bits or 16) < 16

    @property
    def load_type(self) -> str | None:
        """The type that the checkpoint is converted to as it loads. bf16 and fp8 can share their files."""
        return self.method if self.method in LOW_FLOAT_METHODS else self.dtype


class BuildCheck(Record):
    """How far a checkpoint that qagent made is from its source on held-out text, in nats a token."""

    divergence: float
    # The same for plain rounding to the same bits.
    rounding_divergence: float
    tokens: int

    @property
    def is_broken(self) -> bool:
        # Below the last term, the arithmetic's own rounding decides.
        return self.divergence > 2 * self.rounding_divergence + 1e-6

    def __str__(self) -> str:
        return (
            f"it diverges from its source by {self.divergence:.3g} nats a token, and plain rounding to the "
            f"same bits by {self.rounding_divergence:.3g}"
        )


class Weights(Record):
    """What was evaluated. An endpoint shows no weights, so it has only a name."""

    model: str
    # The precision's label.
    precision: str | None = None
    precision_spec: PrecisionSpec | None = None
    revision: str | None = None
    checkpoint: str | None = None
    checkpoint_hash: str | None = None
    checkpoint_bytes: int | None = None
    # True where the checkpoint is the user's word for what an endpoint serves.
    declared: bool = False
    quantization: dict[str, JsonValue] | None = None
    build_check: BuildCheck | None = None

    @property
    def spec(self) -> PrecisionSpec:
        """The precision as data: as it was recorded, or else as its label claims."""
        return self.precision_spec or PrecisionSpec.of_label(self.precision or "")

    @property
    def bits(self) -> int | None:
        """The bits of a quantized weight. None if the weights are not quantized or their width is unknown."""
        stored = (self.quantization or {}).get("bits")
        if isinstance(stored, int):
            return stored
        return self.spec.bits if self.spec.is_quantized else None

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantization) or self.spec.is_quantized


class Engine(Record):
    """The software that ran the weights. A field is None if the engine does not reveal it."""

    backend: str
    name: str | None = None
    version: str | None = None
    served_model: str | None = None
    device: str | None = None
    compute_dtype: str | None = None
    kv_cache_dtype: str | None = None
    context_length: int | None = None
    chat_template_hash: str | None = None
    # The date that the chat template printed in place of today's, if it prints one.
    template_date: str | None = None
    tool_format: ToolFormat
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    reasons: bool = False
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    # What else an endpoint says of itself, such as `quantization` or `digest`.
    revealed: dict[str, str] = Field(default_factory=dict)

    @property
    def is_endpoint(self) -> bool:
        """Whether someone else started the server, so that qagent knows only the name of its model."""
        return self.served_model is not None

    @property
    def served_spec(self) -> PrecisionSpec:
        """The precision that an endpoint says it serves."""
        said = self.revealed.get("quantization", "")
        return PrecisionSpec.of_label({"f16": "fp16", "f32": "fp32"}.get(said, said))

    def settings_by_key(self) -> dict[str, JsonValue]:
        """Return every field by the dotted name that it has in a manifest."""
        return dict(_flatten(self.model_dump(mode="json"), "engine."))


class Sampling(Record):
    """The sampling settings. All are sent with every request, so that no checkpoint's own defaults apply."""

    temperature: float
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    thinking: bool | None = None


class Budgets(Record):
    max_errors: int
    max_turns: int
    max_tokens: int


class LogCoverage(Record):
    """How many tool calls a replayed log has in all, and how many are in records that were skipped."""

    calls: int
    skipped_calls: int
    # The same for the model's replies.
    replies: int = 0
    skipped_replies: int = 0


class SuiteRun(Record):
    kind: SuiteKind
    tasks: int
    tasks_hash: str
    prompt_hash: str
    budgets: Budgets
    user_simulator: str | None = None
    repair_channel: str | None = None
    repair_prompt: str | None = None
    environment: dict[str, str] = Field(default_factory=dict)
    # The version of each part of how the episodes were played. See play_rules.py.
    rules: dict[str, int] = Field(default_factory=dict)
    # The tasks that were left out because they cannot be scored, with the reason for each.
    skipped: dict[str, str] = Field(default_factory=dict)
    # The hash or version of each module that a team's domain imports. None if the run did not record them.
    modules: dict[str, str] | None = None
    # How many tasks the suite has in all. None if it generates them, or if the run did not record it.
    available_tasks: int | None = None
    # What a reader must know about the suite's data, such as the records of a log that were skipped.
    notes: tuple[str, ...] = ()
    log: LogCoverage | None = None
    # The git commit of a command's folder.
    commit: str | None = None
    # Whether its episodes are private, so that the server's log is not uploaded either.
    private: bool = False


class ServerChanges(Record):
    """Evidence that a server changed the test while it ran."""

    # The number of episodes whose prompt it cut without saying so.
    cut_prompts: int = 0
    # The models that its replies named. There should be only one.
    models: tuple[str, ...] = ()

    @property
    def changed_the_test(self) -> bool:
        return bool(self.cut_prompts) or len(self.models) > 1

    def including(self, episode: Episode) -> "ServerChanges":
        """Return these changes with the episode's added, or this same object if it adds none."""
        named = (
            message.model for message in episode.messages if message.role == "assistant" and message.model
        )
        models = tuple(dict.fromkeys([*self.models, *named]))[:_MOST_MODELS]
        if models == self.models and not episode.prompt_cut:
            return self
        return ServerChanges(cut_prompts=self.cut_prompts + episode.prompt_cut, models=models)


class Serving(Record):
    """What the model under test got done while episodes were played, summed over resumes."""

    seconds: float = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # The share of `prefix_cache_queries` tokens that came from the cache. None if the server does not say.
    prefix_cache_hit_rate: float | None = None
    prefix_cache_queries: int = 0
    # The most episodes that could use the model at once, when the run last ended.
    concurrency: int | None = None
    # The memory of a server that qagent started, and how it was measured. See `ReportsMemory`.
    memory_bytes: int | None = None
    memory_kind: str | None = None
    # The CPUs of the machine that ran qagent, such as "8 x AMD EPYC 7B13".
    processors: str | None = None
    # The share of the machine's CPUs that other programs used meanwhile.
    other_load: float | None = None

    def plus(self, other: "Serving | None") -> "Serving":
        parts = [self, other] if other else [self]
        queries = sum(part.prefix_cache_queries for part in parts)
        hits = sum((part.prefix_cache_hit_rate or 0) * part.prefix_cache_queries for part in parts)
        # A run may be resumed on another machine.
        processors = {name for part in parts if part.processors for name in part.processors.split(" and ")}
        loads = [part.other_load for part in parts if part.seconds]
        return Serving(
            seconds=round(sum(part.seconds for part in parts), 3),
            prompt_tokens=sum(part.prompt_tokens for part in parts),
            completion_tokens=sum(part.completion_tokens for part in parts),
            prefix_cache_hit_rate=hits / queries if queries else None,
            prefix_cache_queries=queries,
            concurrency=self.concurrency,
            memory_bytes=max(part.memory_bytes or 0 for part in parts) or None,
            memory_kind=parts[-1].memory_kind or self.memory_kind,
            processors=" and ".join(sorted(processors)) or None,
            other_load=None if None in loads else max(filter(None, loads), default=0.0),
        )

    def metrics(self) -> dict[str, float]:
        found = {"seconds": self.seconds}
        if self.seconds and self.completion_tokens:
            found["prompt_tokens_per_second"] = self.prompt_tokens / self.seconds
            found["completion_tokens_per_second"] = self.completion_tokens / self.seconds
        if self.prefix_cache_hit_rate is not None:
            found["prefix_cache_hit_rate"] = self.prefix_cache_hit_rate
        if self.memory_bytes:
            found["memory_bytes"] = self.memory_bytes
        return found


class StopKind(StrEnum):
    """Why a candidate's run was ended before its last episode."""

    SURE_TO_FAIL = "sure_to_fail"
    # Only a search ends a run for these two, and only that of an earlier release paused one.
    UNLIKELY_TO_PASS = "unlikely_to_pass"
    PAUSED = "paused"


class TaskOrder(Record):
    """The order in which --limit auto plays and judges a suite's tasks. Each number counts tasks."""

    tasks: tuple[str, ...]
    batch_ends: tuple[int, ...]
    # False for a suite that is played whole, and judged by the fixed test.
    sequential: bool
    # Whether the suite has no other tasks.
    is_whole: bool = False
    # No verdict comes before the first, which is beyond any tasks that the fixed test has judged. The last is
    # the cap.
    first_look: int = 0
    last_look: int
    # For a candidate whose run has ended: the tasks that its sweep's verdict rests on.
    judged: int | None = None

    @property
    def positions(self) -> dict[str, int]:
        return {task: position for position, task in enumerate(self.tasks)}


class StoredPolicy(Record):
    """A gate's policy as its file had it. It is laid over today's default when it is used."""

    name: str
    settings: dict[str, Any]


class Manifest(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    qagent_version: str
    created_at: str
    # True once every planned episode is on disk, scored or not.
    finished: bool = False
    unscored: int = 0
    # How often tasks or trials were added to a fixed run. Each is another look at the data, which a test must
    # allow for.
    extensions: int = 0
    # Why the run was ended early, and the same as a sentence for its readers. Such a run is never finished.
    stop_kind: StopKind | None = None
    stopped_early: str | None = None
    # Whether --stop-early ever looked at it, which spends a part of the gate's alpha.
    watched: bool = False
    # When a run that had episodes was taken up again to play more.
    resumed_at: tuple[str, ...] = ()
    # Of the unscored, those that a resumed run does not play again.
    final_faults: int = 0
    serving: Serving | None = None
    server_changes: ServerChanges = ServerChanges()
    # Of the weights and the engine's options that completed the run, so that they need not start again.
    stack_hash: str | None = None
    # The endpoint that played the latest episodes. It is no setting, since two arms differ in it anyway.
    endpoint_url: str | None = None
    # None for a run that was not part of a sweep.
    role: Role | None = None
    # How many candidates its sweep tried.
    sweep_candidates: int | None = None
    # The policy of its sweep, or the one that its evaluation named, and that policy's hash.
    policy: StoredPolicy | None = None
    sweep_policy_hash: str | None = None
    # The suite and the name of each scenario that helped a search to make this candidate.
    seen_scenarios: tuple[tuple[str, str], ...] = ()
    # The floating-point type of its sweep's baseline, in which a quantized arm computes.
    baseline_dtype: str | None = None
    # For a replay: the file with its conversations, on the machine that played it.
    traffic_sample: str | None = None
    weights: Weights
    engine: Engine
    sampling: Sampling
    # Each set of sampling fields that a team's command sent. `sampling` does not apply to such a suite.
    agent_sampling: tuple[dict[str, JsonValue], ...] = ()
    seed: int
    # Set in a sweep's control, whose tasks follow from `seed` and whose sampling follows from this.
    sampling_seed: int | None = None
    trials: int
    # With --limit auto, these describe all the tasks that the run could have played.
    suites: dict[str, SuiteRun]
    # With --limit auto: each suite's order, and the episodes that the run had when its sweep ended it.
    orders: dict[str, TaskOrder] = Field(default_factory=dict)
    played: int | None = None
    # For the extension of a stored baseline: the fingerprint of the run that was first extended.
    extends: str | None = None

    @property
    def planned(self) -> int:
        """The episodes that the run has once it is finished."""
        return self.most_episodes if self.played is None else self.played

    @property
    def most_episodes(self) -> int:
        return self.trials * sum(suite.tasks for suite in self.suites.values())

    @property
    def has_quantized_weights(self) -> bool:
        """Whether the label, the checkpoint or the endpoint says that the weights are quantized."""
        return self.weights.is_quantized or self.engine.served_spec.is_quantized

    def is_sequential(self, suite: str) -> bool:
        return suite in self.orders and self.orders[suite].sequential

    def settings(self) -> dict[str, JsonValue]:
        """Return what defines the run, by dotted name."""
        defining = {"weights", "engine", "sampling", "seed", "trials", "suites"}
        # These follow from the tasks' hash and from the weights.
        apart: dict[str, Any] = {
            "suites": {"__all__": {"skipped", "available_tasks", "notes", "log", "commit", "private"}},
            "weights": {"precision_spec", "build_check"},
        }
        return dict(_flatten(self.model_dump(mode="json", include=defining, exclude=apart)))


def read_manifest(path: str | Path, run_name: str | None = None) -> Manifest:
    """`run_name` is the name of its MLflow run, if the file was downloaded from one."""
    upgrade = partial(upgrade_manifest, stored_name=run_name or Path(path).absolute().parent.name)
    return parse_record(Manifest, read_text(Path(path), "manifest"), str(path), upgrade)


def _flatten(tree: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
