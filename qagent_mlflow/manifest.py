"""The manifest: all that defines a run, stored beside its episodes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from qagent_mlflow.episode import Episode, Record, SuiteKind, parse_record
from qagent_mlflow.files import read_text

ToolFormat = Literal["native", "prompted"]

_MOST_MODELS = 10


class Weights(Record):
    """What was evaluated. An endpoint shows no weights, so it has only a name."""

    model: str
    precision: str | None = None
    revision: str | None = None
    checkpoint: str | None = None
    checkpoint_hash: str | None = None
    checkpoint_bytes: int | None = None
    # True where the checkpoint is the user's word for what an endpoint serves.
    declared: bool = False
    quantization: dict[str, JsonValue] | None = None

    @property
    def bits(self) -> int | None:
        """Of quantized weights, by their config or else their label: gptq4, fp8, w4a16, q5_k_m."""
        stored = (self.quantization or {}).get("bits")
        claim = re.search(r"(?:q|rtn|int|fp|nf|\bw)([1-8])(?![0-9])", self.precision or "")
        return stored if isinstance(stored, int) else int(claim[1]) if claim else None

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantization or self.bits or re.search("gptq|awq|rtn", self.precision or ""))


class Engine(Record):
    """What ran the weights. None is for a fact that the engine does not reveal."""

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


class Sampling(Record):
    """Sent whole with every request, so that no checkpoint's own defaults apply."""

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
    rules: dict[str, int] | None = None
    # The tasks that were left out because they cannot be scored, with the reason for each.
    skipped: dict[str, str] = Field(default_factory=dict)


class ServerChanges(Record):
    """Evidence that a server changed the test while it ran."""

    # The number of episodes whose prompt it cut without saying so.
    cut_prompts: int = 0
    # The models that its replies named. There should be only one.
    models: tuple[str, ...] = ()

    def including(self, episode: Episode) -> "ServerChanges":
        """Return these changes with the episode's added, or this same object if it adds none."""
        named = (each.model for each in episode.messages if each.role == "assistant" and each.model)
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

    def plus(self, other: "Serving | None") -> "Serving":
        parts = [self, other] if other else [self]
        queries = sum(part.prefix_cache_queries for part in parts)
        hits = sum((part.prefix_cache_hit_rate or 0) * part.prefix_cache_queries for part in parts)
        return Serving(
            seconds=round(sum(part.seconds for part in parts), 3),
            prompt_tokens=sum(part.prompt_tokens for part in parts),
            completion_tokens=sum(part.completion_tokens for part in parts),
            prefix_cache_hit_rate=hits / queries if queries else None,
            prefix_cache_queries=queries,
        )

    def metrics(self) -> dict[str, float]:
        found = {"seconds": self.seconds}
        if self.seconds and self.completion_tokens:
            found["prompt_tokens_per_second"] = self.prompt_tokens / self.seconds
            found["completion_tokens_per_second"] = self.completion_tokens / self.seconds
        if self.prefix_cache_hit_rate is not None:
            found["prefix_cache_hit_rate"] = self.prefix_cache_hit_rate
        return found


class Manifest(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    qagent_version: str
    created_at: str
    # True once every planned episode is on disk, scored or not.
    finished: bool = False
    unscored: int = 0
    # How often tasks or trials were added. Each is another look at the data, which a test must allow for.
    extensions: int = 0
    # Why a candidate's run was ended as sure to fail the gate. Such a run is never finished.
    stopped_early: str | None = None
    # Whether --stop-early ever looked at it, which spends a part of the gate's alpha.
    watched: bool = False
    # When a run that had episodes was taken up again to play more.
    resumed_at: tuple[str, ...] = ()
    # Of the unscored, those that a resumed run does not play again.
    final_faults: int = 0
    serving: Serving | None = None
    server_changes: ServerChanges = ServerChanges()
    # Of the command that completed the run. The same command again need not start the model.
    request_hash: str | None = None
    weights: Weights
    engine: Engine
    sampling: Sampling
    seed: int
    trials: int
    suites: dict[str, SuiteRun]

    @property
    def planned(self) -> int:
        return self.trials * sum(suite.tasks for suite in self.suites.values())

    def settings(self) -> dict[str, JsonValue]:
        """What defines the run, by dotted name."""
        defining = {"weights", "engine", "sampling", "seed", "trials", "suites"}
        # Rules are compared in play_rules.py, and skipped tasks show in the hash of the tasks.
        apart = {"suites": {"__all__": {"rules", "skipped"}}}
        return dict(_flatten(self.model_dump(mode="json", include=defining, exclude=apart)))

    def differences(self, other: "Manifest") -> dict[str, tuple[JsonValue, JsonValue]]:
        """The settings that differ, as (ours, theirs). A suite that only one run has is left out."""
        ours, theirs = self.settings(), other.settings()
        unshared = tuple(f"suites.{name}." for name in self.suites.keys() ^ other.suites.keys())
        return {
            key: (ours.get(key), theirs.get(key))
            for key in ours | theirs
            if ours.get(key) != theirs.get(key) and not key.startswith(unshared)
        }


def read_manifest(path: str | Path) -> Manifest:
    return parse_record(Manifest, read_text(Path(path), "manifest"), str(path))


def _flatten(tree: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
