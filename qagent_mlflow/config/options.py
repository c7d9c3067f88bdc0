"""Every option, defined once. Flags, MLproject parameters and YAML keys all come from these fields."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    ByteSize,
    Field,
)

from qagent_mlflow.config.fields import (
    AddedLater,
    AnyCase,
    AutoSwitch,
    Concurrency,
    Identity,
    Limit,
    Names,
    NoFlag,
    NotStored,
    Options,
    PerArm,
    PrecisionEntries,
    ShellWords,
    Switch,
    Wordings,
)
from qagent_mlflow.role import Role

# lm-eval's own default, so that the stock CLI and `qagent evaluate` generate the same tasks.
DEFAULT_SEED = 1234
# Also tau2's, and that of imported files which state no budget.
DEFAULT_MAX_ERRORS = 10
DEFAULT_CONCURRENCY = 32

# The flag is --register, and every class has a method of that name from ABCMeta.
warnings.filterwarnings("ignore", 'Field name "register" in "Config" shadows')


class QuantizeOptions(Options):
    group_size: int | None = Field(
        None, gt=0, description="Weights that share a scale. Default: the largest of 128, 64, 32 that fits."
    )
    calibration: Path | None = Field(
        None,
        description="Calibration text for GPTQ, AWQ and --imatrix. Default: public or built-in text.",
    )
    calibration_tokens: int | None = Field(
        None, gt=0, description="How many tokens of the calibration text to use."
    )
    eight_bit_blocks: Annotated[Names, AddedLater] = Field(
        (), description="Blocks that gptq4 and rtn4 keep at 8 bits, such as 0.self_attn,5.mlp."
    )
    imatrix: Annotated[Switch, AddedLater] = Field(
        False, description="Make GGUF types with an importance matrix from the calibration text."
    )


class VllmOptions(Options):
    tensor_parallel: int | None = Field(None, gt=0, description="GPUs that the model is split over.")
    tool_parser: str | None = Field(None, description="vLLM's tool parser. Default: chosen by the model.")
    reasoning_parser: str | None = Field(
        None, description="vLLM's reasoning parser, or none. Default: chosen by the model."
    )
    args: ShellWords = Field((), description="More arguments for `vllm serve`.")
    startup_timeout: float = Field(1800, gt=0, description="Seconds to wait for the server.")


class LlamacppOptions(Options):
    converter: Path | None = Field(
        None, description="llama.cpp's convert_hf_to_gguf.py, to make GGUF files from a Hugging Face model."
    )
    args: ShellWords = Field((), description="More arguments for `llama-server`.")


class CodingOptions(Options):
    difficulty: Names = Field((), description="Only problems of these difficulties, such as easy,medium.")
    source: Names = Field((), description="Only problems from these sources, such as NOI.")
    ids: Names = Field((), description="Only these problems.")
    skip_ids: Names = Field((), description="Leave these problems out.")
    executor_calls: int | None = Field(
        None,
        ge=0,
        description="Programs that the agent may run; 0 takes the tool away. Default: the suite's.",
    )
    sandbox: Annotated[Literal["native", "docker"], AnyCase] = Field(
        "native", description="What confines programs. Default: native."
    )
    time_limit: float | None = Field(
        None, gt=0, description="CPU seconds for a test case. Default: the problem's, or the suite's."
    )


class ReplayOptions(Options):
    tool_schemas: Path | None = Field(None, description="A JSON list of tools, for traffic that has none.")
    exact_arguments: Names = Field(
        (), description="Arguments in which any change counts, such as search.query or *.title."
    )
    free_text_arguments: Names = Field((), description="Arguments in which no change counts.")
    share_traffic: Switch = Field(
        False, description="Let the conversations' text reach MLflow and CI files. Default: off."
    )


class RayOptions(Options):
    address: str | None = Field(None, description="An existing Ray cluster. Default: start a local one.")
    replicas: int | None = Field(
        None, gt=0, description="Copies of each precision. Default: as many as the cluster has room for."
    )


class ServerErrorOptions(Options):
    """Wordings to add to qagent's table of server errors. Each is plain text, found in any letter case."""

    malformed_call: Wordings = Field((), description="Error text that means the model's call did not parse.")
    context_overflow: Wordings = Field((), description="Error text that means the context is full.")
    retry: Wordings = Field((), description="Error text after which a request is sent again.")
    setup: Wordings = Field((), description="Error text that leaves an episode unscored at once.")


class AgentOptions(Options):
    """How episodes are played, whatever serves the model."""

    trials: Annotated[int, Identity.BY_VALUE] = Field(1, gt=0, description="Episodes per task.")
    seed: Annotated[int, Identity.FIXED] = Field(
        DEFAULT_SEED, ge=0, lt=2**32, description="Fixes the tasks and each trial's sampling."
    )
    # It follows from `seed` and the run's role, so it adds nothing to the identity.
    sampling_seed: Annotated[int | None, Identity.NONE, NoFlag] = Field(
        None, ge=0, description="Replaces --seed for sampling, in a sweep's control."
    )
    max_errors: Annotated[int, Identity.FIXED] = Field(
        DEFAULT_MAX_ERRORS, gt=0, description="Failed tool calls that end an episode."
    )
    max_turns: Annotated[int | None, Identity.FIXED] = Field(
        None, gt=0, description="Replies per episode. Default: enough to spend the error budget."
    )
    max_tokens: Annotated[int | None, Identity.FIXED] = Field(
        None, gt=0, description="Tokens per reply. Default: the suite's, or 8192 for a reasoning model."
    )
    temperature: Annotated[float | None, Identity.FIXED] = Field(
        None, ge=0, description="Default: 0 for one trial, 0.7 for more."
    )
    top_p: Annotated[float, Identity.FIXED] = Field(
        1.0, gt=0, le=1, description="Nucleus sampling; 1 is off."
    )
    top_k: Annotated[int, Identity.FIXED] = Field(0, ge=0, description="Top-k sampling; 0 is off.")
    tool_format: Annotated[Literal["auto", "native", "prompted"], AnyCase, Identity.FIXED, PerArm] = Field(
        "auto", description="auto is native, unless the chat template is known to take no tools."
    )
    call_tag: Annotated[str, Identity.BY_VALUE, PerArm] = Field(
        "tool_call",
        pattern=r"^[a-z_]{1,32}$",
        description="The tag around a prompted call. Default: tool_call. Qwen2.5-Coder needs tools.",
    )
    thinking: Annotated[AutoSwitch, Identity.FIXED] = Field(
        None, description="Switch a reasoning model's thinking on or off. Default: as its template does."
    )
    concurrency: Annotated[Concurrency, Identity.NONE, PerArm] = Field(
        None,
        description="Episodes that use the model at once; auto adapts to an endpoint's load. "
        "Default: the capacity of a server that qagent starts, and otherwise 32.",
    )
    reply_timeout: Annotated[float, Identity.NONE, PerArm] = Field(
        3600, gt=0, description="Seconds to wait for one reply from a server."
    )
    data: Annotated[Path | None, Identity.BY_CONTENT] = Field(
        None, description="OJBench's folder, your own problems, or BFCL's wheel. Default: download."
    )
    traffic: Annotated[str | None, Identity.BY_CONTENT, AddedLater] = Field(
        None, description="Your agent's logs, for qagent_replay: a file, a folder or experiment:NAME."
    )
    traffic_sample: Annotated[Path | None, Identity.NONE, NoFlag] = Field(
        None, description="The file that keeps the sampled conversations, so that all arms replay the same."
    )
    user: Annotated[Literal["auto", "scripted", "llm", "solo"], AnyCase, Identity.BY_VALUE] = Field(
        "auto", description="Who the agent talks to. auto is llm if --user-model is given, else scripted."
    )
    user_model: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="The model that plays the user."
    )
    user_base_url: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="Its endpoint. The key is QAGENT_USER_API_KEY."
    )
    judge_model: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="The model that judges tau2's written assertions."
    )
    judge_base_url: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="Its endpoint. The key is QAGENT_JUDGE_API_KEY."
    )
    repair: Annotated[Names, Identity.BY_VALUE] = Field(
        (),
        description="Add a prompt aimed at an error channel: CHANNEL or SUITE=CHANNEL. A sweep takes auto.",
    )
    held_out: Annotated[Switch, Identity.BY_VALUE] = Field(
        False, description="Run the tasks that follow the usual ones."
    )
    held_out_limit: Annotated[int | None, Identity.BY_VALUE] = Field(
        None, gt=0, description="Tasks for --held-out and --repair auto. Default: as many as --limit."
    )
    coding: Annotated[CodingOptions, Identity.BY_VALUE] = CodingOptions()
    replay: Annotated[ReplayOptions, Identity.BY_VALUE, AddedLater] = ReplayOptions()
    server_errors: Annotated[ServerErrorOptions, Identity.NONE, PerArm] = ServerErrorOptions()

    @property
    def is_private(self) -> bool:
        """Whether requests hold text that must stay out of MLflow, CI files and messages."""
        return bool(self.traffic) and not self.replay.share_traffic

    @property
    def fixed_concurrency(self) -> int | None:
        return None if self.concurrency == "auto" else self.concurrency


class ArmSettings(AgentOptions):
    """All that one arm needs in order to run: its model, its suites and its back end's options."""

    model: Annotated[str | None, Identity.FIXED, PerArm] = Field(
        None, description="A hub id, a folder, or a server's name for the model."
    )
    revision: Annotated[str | None, Identity.BY_VALUE, PerArm] = Field(
        None, description="The model's revision on the hub."
    )
    tasks: Annotated[Names, Identity.BY_CONTENT] = Field(
        (), description="Suites, as `qagent tasks` lists them, or your own domain's .py file."
    )
    limit: Annotated[Limit, Identity.BY_VALUE] = Field(
        None, description="Tasks per suite: N, or SUITE=N,SUITE=N. Default: the suite's own number."
    )
    backend: Annotated[str, AnyCase, Identity.BY_VALUE, PerArm] = Field(
        "auto", description="auto is server for a URL, llamacpp for GGUF, vllm where there is a GPU, else hf."
    )
    kv_cache: Annotated[str | None, AnyCase, Identity.BY_VALUE, AddedLater, PerArm] = Field(
        None, description="The KV cache's type, such as fp8 on vllm or q8_0 on llamacpp. Default: 16 bits."
    )
    cpu_dtype: Annotated[Literal["float32", "bfloat16"], AnyCase, Identity.BY_VALUE, PerArm] = Field(
        "float32", description="The hf back end's arithmetic on a CPU. Default: float32."
    )
    base_url: Annotated[str | None, Identity.BY_VALUE, PerArm] = Field(
        None, description="An OpenAI-compatible endpoint, ending in /v1."
    )
    api_key_variable: Annotated[str | None, Identity.NONE, PerArm] = Field(
        None, description="The environment variable with the endpoint's key. Default: QAGENT_API_KEY."
    )
    context_length: Annotated[int | None, Identity.BY_VALUE, PerArm] = Field(
        None,
        gt=0,
        description="Context in tokens. Default: the model's, and at most 32768 on vllm and llamacpp.",
    )
    checks: Annotated[Switch, Identity.NONE] = Field(
        True, description="Run the doctor's quick checks first. Default: on."
    )
    executor: Annotated[Literal["local", "ray"], AnyCase, Identity.NONE] = Field(
        "local", description="Where models run. Default: local."
    )
    quantize: Annotated[QuantizeOptions, Identity.BY_VALUE, PerArm] = QuantizeOptions()
    vllm: Annotated[VllmOptions, Identity.BY_VALUE, PerArm] = VllmOptions()
    llamacpp: Annotated[LlamacppOptions, Identity.BY_VALUE, AddedLater, PerArm] = LlamacppOptions()
    ray: Annotated[RayOptions, Identity.NONE] = RayOptions()

    def limit_for(self, suite: str) -> int | None:
        return self.limit.get(suite) if isinstance(self.limit, dict) else self.limit


class Config(ArmSettings):
    """The options of a sweep or an evaluation: the arms' settings, and what to do with their results."""

    precisions: Annotated[PrecisionEntries, Identity.BY_CONTENT] = Field(
        (), description="Such as bf16,gptq4, label=CHECKPOINT or label=URL. The first is the baseline."
    )
    output: Annotated[Path | None, Identity.BY_CONTENT, NotStored] = Field(
        None, description="The folder for episodes. Default: under qagent-runs/."
    )
    experiment: Annotated[str | None, Identity.NONE, NotStored] = Field(
        None, description="The MLflow experiment, unless `mlflow run` chose one."
    )
    resume: Annotated[str | None, Identity.NONE, NotStored] = Field(
        None, description="Continue this MLflow run, even on an empty machine."
    )
    traces: Annotated[int, Identity.NONE] = Field(
        20, ge=0, description="Episodes of each run that are logged as MLflow traces."
    )
    repair_precisions: Annotated[Names, Identity.BY_CONTENT] = Field(
        (), description="The labels that a repair arm reruns. Default: all."
    )
    policy: Annotated[Path | None, Identity.BY_CONTENT] = Field(
        None, description="The gate's policy file. Default: the default policy."
    )
    stop_early: Annotated[Switch, Identity.BY_VALUE] = Field(
        False, description="End a candidate's run once it is sure to FAIL the gate."
    )
    control: Annotated[Switch, Identity.NONE] = Field(
        False, description="Run the baseline again with another sampling seed, to show the noise."
    )
    baseline: Annotated[str | None, Identity.BY_CONTENT] = Field(
        None,
        description="A finished run or a version. A sweep reuses it with its tasks and settings, and plays "
        "only candidates. For evaluate, it is what --stop-early and --traces compare with.",
    )
    baseline_label: Annotated[str | None, Identity.NONE, NoFlag] = Field(
        None, description="The label of a sweep's reused baseline. Its precisions are then all candidates."
    )
    baseline_dtype: Annotated[str | None, Identity.NONE, NoFlag] = Field(
        None, description="The floating-point type of a sweep's reused baseline."
    )
    register: Annotated[str | None, Identity.NONE] = Field(
        None, description="Register each precision as a version of this model."
    )
    checkpoint: Annotated[Names, Identity.BY_CONTENT] = Field(
        (), description="The weights that an endpoint serves: CHECKPOINT, or LABEL=CHECKPOINT for several."
    )
    # `qagent search` has its own flags for these three.
    max_size: Annotated[ByteSize | None, Identity.BY_CONTENT, AddedLater, NoFlag] = Field(
        None, gt=0, description="Try no checkpoint whose weights are larger, such as 4.5GB."
    )
    max_bits: Annotated[float | None, Identity.BY_CONTENT, AddedLater, NoFlag] = Field(
        None, gt=0, description="Try no checkpoint with more bits for each quantized weight."
    )
    max_episodes: Annotated[int | None, Identity.NONE, NoFlag] = Field(
        None,
        gt=0,
        description="The most episodes to play, the baseline's included. "
        "Default: half of a sweep of the ladder, and at least 4.5 runs.",
    )
    drop_unlikely: Annotated[Switch, Identity.NONE, NoFlag] = Field(
        False, description="Whether --stop-early also ends a search's candidate that is unlikely to PASS."
    )
    pause_likely: Annotated[Switch, Identity.NONE, NoFlag] = Field(
        False, description="Whether a search's candidate is paused once it is likely to PASS."
    )
    role: Annotated[Role | None, Identity.NONE, NoFlag] = Field(
        None, description="The run's role in its sweep."
    )
    sweep_policy_hash: Annotated[str | None, Identity.NONE, NoFlag] = Field(
        None, description="The hash of the policy by which the run's sweep judges it."
    )

    @property
    def candidate_count(self) -> int:
        """How many candidates a sweep with these options tries."""
        return max(len(self.precisions) - (not self.baseline_label), 1)

    def arm_settings(self) -> ArmSettings:
        return ArmSettings(**{name: getattr(self, name) for name in ArmSettings.model_fields})
