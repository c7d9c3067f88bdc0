"""Every option, defined once. Flags, MLproject parameters and YAML keys all come from these fields."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ByteSize, Field

from qagent_mlflow.config.fields import (
    AnyCase,
    AutoSwitch,
    Concurrency,
    Identity,
    Limit,
    Names,
    NotStored,
    Options,
    PerArm,
    PrecisionEntries,
    SetByPlan,
    ShellWords,
    Switch,
    Wordings,
)
from qagent_mlflow.manifest import TaskOrder

# lm-eval's own default, so that the stock CLI and `qagent evaluate` generate the same tasks.
DEFAULT_SEED = 1234
# Also tau2's, and that of imported files which state no budget.
DEFAULT_MAX_ERRORS = 10
DEFAULT_CONCURRENCY = 32
DEFAULT_MAX_TASKS = 2000

# The flag is --register, and every class has a method of that name from ABCMeta.
warnings.filterwarnings("ignore", 'Field name "register" in "Config" shadows')


class QuantizeOptions(Options):
    group_size: int | None = Field(
        None,
        gt=0,
        description="Let this many weights share a scale. Default: the largest of 128, 64 and 32 that fits.",
    )
    calibration: Path | None = Field(
        None,
        description="Calibrate GPTQ, AWQ and --imatrix on this file of text or conversations. Default: "
        "public data when GPTQ or AWQ runs on a GPU, and otherwise a small built-in set.",
    )
    calibration_tokens: int | None = Field(
        None,
        gt=0,
        description="Use at most this many tokens of the calibration text. Default: up to 262,144.",
    )
    eight_bit_blocks: Names = Field(
        (), description="Keep these blocks at 8 bits in gptq4 and rtn4, such as 0.self_attn,5.mlp."
    )
    imatrix: Switch = Field(
        False, description="Make GGUF types with an importance matrix from the calibration text."
    )


class VllmOptions(Options):
    tensor_parallel: int | None = Field(
        None,
        gt=0,
        description="Split the model over this many GPUs in vLLM. Default: as many of the precision's GPUs "
        "as the model allows, and 1 on Ray.",
    )
    tool_parser: str | None = Field(
        None, description="Use this tool parser in vLLM. Default: the one for the model's family."
    )
    reasoning_parser: str | None = Field(
        None,
        description="Use this reasoning parser in vLLM, or none. Default: the one for the model's family.",
    )
    args: ShellWords = Field((), description="Pass these further arguments to `vllm serve`.")
    startup_timeout: float = Field(
        1800,
        gt=0,
        description="Wait this many seconds for a server that qagent starts, or for room on a Ray cluster.",
    )


class LlamacppOptions(Options):
    converter: Path | None = Field(
        None,
        description="Make GGUF files from a Hugging Face model with this copy of llama.cpp's "
        "convert_hf_to_gguf.py.",
    )
    args: ShellWords = Field((), description="Pass these further arguments to `llama-server`.")


class CodingOptions(Options):
    difficulty: Names = Field(
        (), description="Play only problems of these difficulties, such as easy,medium."
    )
    source: Names = Field((), description="Play only problems from these sources, such as NOI.")
    ids: Names = Field((), description="Play only the problems with these ids.")
    skip_ids: Names = Field((), description="Leave out the problems with these ids.")
    executor_calls: int | None = Field(
        None,
        ge=0,
        description="Let the agent run this many programs in an episode. 0 takes the tool away. Default: 5 "
        "on OJBench, and no limit on the starter.",
    )
    sandbox: Annotated[Literal["native", "docker"], AnyCase] = Field(
        "native", description="Run programs in this sandbox."
    )
    time_limit: float | None = Field(
        None,
        gt=0,
        description="Give each test case this many CPU seconds. Default: the problem's limit, or the "
        "suite's.",
    )


class ReplayOptions(Options):
    tool_schemas: Path | None = Field(
        None,
        description="Read the tools from this JSON list, for traffic that records none. Default: infer them "
        "from the calls.",
    )
    exact_arguments: Names = Field(
        (),
        description="Count any change in these arguments as a disagreement, such as search.query or *.title.",
    )
    free_text_arguments: Names = Field((), description="Ignore changes in these arguments.")
    share_traffic: Switch = Field(
        False,
        description="Let the text of replayed conversations and of --command's requests reach MLflow and CI "
        "files.",
    )


class CommandOptions(Options):
    command: ShellWords = Field(
        (),
        description="Run your own agent on each task, such as 'pytest -q {id}', with --tasks qagent_command. "
        "It runs with no shell, and outside the sandbox.",
    )
    command_tasks: Path | None = Field(
        None,
        description="Read the command's tasks from this file: one id a line, or JSON Lines with `id` and "
        "optionally `kind`.",
    )
    command_folder: Path | None = Field(
        None, description="Run the command in this folder. Default: the working folder."
    )
    command_timeout: float = Field(
        900, gt=0, description="Fail a task if its command runs for more than this many seconds."
    )
    agent_model: str | None = Field(
        None, description="Name the model that the agent asks for, if the command uses several."
    )
    error_rules: Path | None = Field(
        None, description="Classify the errors of the agent's tools by the rules in this file."
    )


class RayOptions(Options):
    address: str | None = Field(None, description="Use this Ray cluster. Default: start a local one.")
    replicas: int | None = Field(
        None,
        gt=0,
        description="Run this many copies of each precision. Default: as many as the cluster has room for.",
    )


class ServerErrorOptions(Options):
    """Wordings to add to qagent's table of server errors. Each is plain text, found in any letter case."""

    malformed_call: Wordings = Field(
        (), description="Count a server error with this text as a tool call that did not parse."
    )
    context_overflow: Wordings = Field(
        (), description="Count a server error with this text as a full context."
    )
    retry: Wordings = Field((), description="Send a request again after a server error with this text.")
    setup: Wordings = Field(
        (), description="Leave an episode unscored at once after a server error with this text."
    )


class AgentOptions(Options):
    """How episodes are played, whatever serves the model."""

    trials: Annotated[int, Identity.BY_VALUE] = Field(
        1, gt=0, description="Play each task this many times. Each play is called an episode."
    )
    seed: Annotated[int, Identity.FIXED] = Field(
        DEFAULT_SEED,
        ge=0,
        lt=2**32,
        description="Fix the tasks, their order and each trial's sampling with this number, which is below "
        "2^32.",
    )
    # It follows from `seed` and the run's role, so it adds nothing to the identity.
    sampling_seed: Annotated[int | None, Identity.NONE, SetByPlan] = Field(
        None, ge=0, description="Replaces --seed for sampling, in a sweep's control."
    )
    key_variables: Annotated[Names, Identity.NONE, SetByPlan] = Field(
        (), description="The variables that hold the keys of a sweep's endpoints."
    )
    max_errors: Annotated[int, Identity.FIXED] = Field(
        DEFAULT_MAX_ERRORS,
        gt=0,
        description="End an episode after this many failed tool calls. This is its error budget.",
    )
    max_turns: Annotated[int | None, Identity.FIXED] = Field(
        None,
        gt=0,
        description="End an episode after this many replies. Default: the suite's limit, plus one for each "
        "error that --max-errors allows above 10. With --command: no limit.",
    )
    max_tokens: Annotated[int | None, Identity.FIXED] = Field(
        None,
        gt=0,
        description="Cut a reply off after this many tokens. Default: the suite's limit. A model that thinks "
        "gets 8,192 or half of its context, whichever is less, but never less than the suite's limit. With "
        "--command: the agent's own.",
    )
    temperature: Annotated[float | None, Identity.FIXED] = Field(
        None,
        ge=0,
        description="Sample at this temperature. Default: 0 for one trial, and 0.7 for more. With --command: "
        "the agent's own.",
    )
    top_p: Annotated[float, Identity.FIXED] = Field(
        1.0,
        gt=0,
        le=1,
        description="Use nucleus sampling with this probability, above 0 and at most 1. 1 turns it off.",
    )
    top_k: Annotated[int, Identity.FIXED] = Field(
        0, ge=0, description="Sample from this many of the likeliest tokens. 0 turns the limit off."
    )
    tool_format: Annotated[Literal["auto", "native", "prompted"], AnyCase, Identity.FIXED, PerArm] = Field(
        "auto",
        description="Pass tools through the API (native) or in the prompt (prompted). auto is native, "
        "unless the chat template is known to take no tools.",
    )
    call_tag: Annotated[str, Identity.BY_VALUE, PerArm] = Field(
        "tool_call",
        pattern=r"^[a-z_]{1,32}$",
        description="Expect this tag around a prompted call. Qwen2.5-Coder needs the tag `tools`.",
    )
    thinking: Annotated[AutoSwitch, Identity.FIXED] = Field(
        None, description="Switch a reasoning model's thinking on or off. Default: as its template does."
    )
    stream: Annotated[Switch, Identity.FIXED] = Field(
        False,
        description="Ask for every reply as a stream. Without it, a replay streams where its log did.",
    )
    concurrency: Annotated[Concurrency, Identity.NONE, PerArm] = Field(
        None,
        description="Play this many episodes at once. auto adapts to an endpoint's load. Default: the "
        "capacity of a server that qagent starts, and otherwise 32. With --command: 1.",
    )
    reply_timeout: Annotated[float, Identity.NONE, PerArm] = Field(
        3600, gt=0, description="Wait this many seconds for one reply from a server."
    )
    data: Annotated[Path | None, Identity.BY_CONTENT] = Field(
        None,
        description="Read OJBench's folder, your own problems or BFCL's wheel from this path. Default: "
        "a suite that is played downloads its data.",
    )
    traffic: Annotated[str | None, Identity.BY_CONTENT] = Field(
        None,
        description="Replay your agent's logs, with --tasks qagent_replay. Give a file, a folder, or "
        "experiment:NAME for MLflow traces. A record over 32 MiB is skipped.",
    )
    traffic_sample: Annotated[Path | None, Identity.NONE, SetByPlan] = Field(
        None, description="The file that keeps the sampled conversations, so that all arms replay the same."
    )
    user: Annotated[Literal["auto", "scripted", "llm", "solo"], AnyCase, Identity.BY_VALUE] = Field(
        "auto",
        description="Choose who the agent talks to: a script, a model, or nobody (solo). auto is llm if "
        "--user-model is given, and otherwise scripted.",
    )
    user_model: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="Let this model play the user."
    )
    user_base_url: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="Reach the user's model at this endpoint. Its key is read from QAGENT_USER_API_KEY."
    )
    judge_model: Annotated[str | None, Identity.BY_VALUE] = Field(
        None, description="Let this model judge tau2's written assertions."
    )
    judge_base_url: Annotated[str | None, Identity.BY_VALUE] = Field(
        None,
        description="Reach the judge's model at this endpoint. Its key is read from QAGENT_JUDGE_API_KEY.",
    )
    scorers: Annotated[Names, Identity.BY_VALUE] = Field(
        (),
        description="Score the meaning of the agent's replies with these functions or MLflow scorers. Give "
        "FILE.py:NAME for each.",
    )
    repair: Annotated[Names, Identity.BY_VALUE] = Field(
        (),
        description="Add a prompt against one kind of tool error. Give CHANNEL or SUITE=CHANNEL, where "
        "CHANNEL is malformed_call, unknown_tool, wrong_side_tool, bad_arguments, entity_not_found, "
        "rule_violation or other. In a sweep, auto chooses the channel.",
    )
    held_out: Annotated[Switch, Identity.BY_VALUE] = Field(
        False, description="Skip the first --limit tasks, and play those that follow them."
    )
    held_out_limit: Annotated[int | None, Identity.BY_VALUE] = Field(
        None,
        gt=0,
        description="Play this many tasks for --held-out and --repair auto. Default: as many as --limit.",
    )
    coding: Annotated[CodingOptions, Identity.BY_VALUE] = CodingOptions()
    replay: Annotated[ReplayOptions, Identity.BY_VALUE] = ReplayOptions()
    command: Annotated[CommandOptions, Identity.BY_VALUE] = CommandOptions()
    server_errors: Annotated[ServerErrorOptions, Identity.NONE, PerArm] = ServerErrorOptions()

    @property
    def is_private(self) -> bool:
        """Whether requests hold text that must stay out of MLflow, CI files and messages."""
        return bool(self.traffic or self.command.command) and not self.replay.share_traffic

    @property
    def fixed_concurrency(self) -> int | None:
        return None if self.concurrency == "auto" else self.concurrency


class ArmSettings(AgentOptions):
    """All that one arm needs in order to run: its model, its suites and its back end's options."""

    model: Annotated[str | None, Identity.FIXED, PerArm] = Field(
        None,
        description="Name the model by its Hugging Face id, its folder, its GGUF file or a server's name "
        "for it.",
    )
    revision: Annotated[str | None, Identity.BY_VALUE, PerArm] = Field(
        None, description="Use this revision of the model on the hub. Default: its main branch."
    )
    tasks: Annotated[Names, Identity.BY_CONTENT] = Field(
        (), description="Play these suites, as `qagent tasks` lists them, or your own domain's .py file."
    )
    limit: Annotated[Limit, Identity.BY_VALUE] = Field(
        None,
        description="Play this many tasks of each suite: N, or SUITE=N,SUITE=N. In a sweep or a search, auto "
        "plays until each candidate has its verdict, up to --max-tasks. Default: auto in a search, and "
        "otherwise the suite's own number.",
    )
    max_tasks: Annotated[int, Identity.BY_VALUE] = Field(
        DEFAULT_MAX_TASKS, gt=0, description="With --limit auto, play at most this many tasks of each suite."
    )
    orders: Annotated[dict[str, TaskOrder], Identity.NONE, SetByPlan] = Field(
        {}, description="With --limit auto, the order of each suite's tasks."
    )
    backend: Annotated[str, AnyCase, Identity.BY_VALUE, PerArm] = Field(
        "auto",
        description="Run the model on this back end. auto is server for a URL, llamacpp for GGUF, vllm "
        "where there is a GPU, and otherwise hf.",
    )
    kv_cache: Annotated[str | None, AnyCase, Identity.BY_VALUE, PerArm] = Field(
        None,
        description="Keep the KV cache in this type, such as fp8 on vllm or q8_0 on llamacpp. Default: 16 "
        "bits.",
    )
    cpu_dtype: Annotated[Literal["float32", "bfloat16"], AnyCase, Identity.BY_VALUE, PerArm] = Field(
        "float32", description="Compute in this type when the hf back end runs on a CPU."
    )
    base_url: Annotated[str | None, Identity.BY_VALUE, PerArm] = Field(
        None, description="Send requests to this OpenAI-compatible endpoint, which ends in /v1."
    )
    api_key_variable: Annotated[str | None, Identity.NONE, PerArm] = Field(
        None, description="Read the endpoint's key from this environment variable. Default: QAGENT_API_KEY."
    )
    context_length: Annotated[int | None, Identity.BY_VALUE, PerArm] = Field(
        None,
        gt=0,
        description="Give the model a context of this many tokens. Default: the checkpoint's or the "
        "server's. On vllm and llamacpp, that is capped at 32,768 or twice --max-tokens, whichever is "
        "larger.",
    )
    checks: Annotated[Switch, Identity.NONE] = Field(
        True,
        description="Check memory, disk, the tool parser, the chat template and each build, and stop a sweep "
        "whose baseline's first episodes show a broken set-up.",
    )
    executor: Annotated[Literal["local", "ray"], AnyCase, Identity.NONE] = Field(
        "local", description="Run models on this machine or on a Ray cluster."
    )
    quantize: Annotated[QuantizeOptions, Identity.BY_VALUE, PerArm] = QuantizeOptions()
    vllm: Annotated[VllmOptions, Identity.BY_VALUE, PerArm] = VllmOptions()
    llamacpp: Annotated[LlamacppOptions, Identity.BY_VALUE, PerArm] = LlamacppOptions()
    ray: Annotated[RayOptions, Identity.NONE] = RayOptions()

    @classmethod
    def stack_options(cls) -> set[str]:
        """Return the options and sections that an arm may set for itself, and that change what it finds."""
        return cls.names_with(PerArm) - cls.names_with(Identity.NONE)

    def limit_for(self, suite: str) -> int | None:
        """Return the most tasks of the suite to play, or None for the suite's own number."""
        if self.limit == "auto":
            return self.max_tasks
        return self.limit.get(suite) if isinstance(self.limit, dict) else self.limit


class Config(ArmSettings):
    """The options of a sweep or an evaluation: the arms' settings, and what to do with their results."""

    precisions: Annotated[PrecisionEntries, Identity.BY_CONTENT] = Field(
        (),
        description="Compare these precisions, such as bf16,gptq4. The first is the baseline. Each may "
        "also be LABEL=CHECKPOINT or LABEL=URL.",
    )
    output: Annotated[Path | None, Identity.BY_CONTENT, NotStored] = Field(
        None,
        description="Write the episodes and any report to this folder. Default: a folder under qagent-runs/ "
        "that is named after the settings.",
    )
    experiment: Annotated[str | None, Identity.NONE, NotStored] = Field(
        None,
        description="Log to this MLflow experiment. Default: the one that MLflow's environment variables "
        "name, or else qagent. With `mlflow run`, use its --experiment-name.",
    )
    resume: Annotated[str | None, Identity.NONE, NotStored] = Field(
        None,
        description="Continue the MLflow run with this id, even on another machine. Its config and episodes "
        "come from the store.",
    )
    traces: Annotated[int, Identity.NONE] = Field(
        20, ge=0, description="Log this many episodes of each run as MLflow traces."
    )
    repair_precisions: Annotated[Names, Identity.BY_CONTENT] = Field(
        (),
        description="Try the repair prompt on only the precisions with these labels. Default: all of them.",
    )
    policy: Annotated[Path | None, Identity.BY_CONTENT] = Field(
        None,
        description="Judge by this policy file. Default: the one that the baseline's run stored, or else the "
        "one that `qagent policy` prints.",
    )
    stop_early: Annotated[Switch, Identity.BY_VALUE] = Field(
        False, description="End a candidate's run once it is sure to FAIL the gate."
    )
    control: Annotated[Switch, Identity.NONE] = Field(
        False, description="Run the baseline again with another sampling seed, to show the noise."
    )
    baseline: Annotated[str | None, Identity.BY_CONTENT] = Field(
        None,
        description="Reuse this finished run as the baseline, with its tasks and settings, and play only "
        "candidates. Give a folder, an MLflow run id or models:/NAME@ALIAS. In evaluate, it is only what "
        "--stop-early and --traces compare with.",
    )
    extend: Annotated[str | None, Identity.BY_CONTENT, NotStored] = Field(
        None,
        description="Play this undecided run or version on until it has a verdict, and keep its episodes. It "
        "needs --baseline.",
    )
    register: Annotated[str | None, Identity.NONE] = Field(
        None, description="Register each precision as a version of the MLflow model with this name."
    )
    checkpoint: Annotated[Names, Identity.BY_CONTENT] = Field(
        (),
        description="Name the weights that an endpoint serves, which --register needs. Give CHECKPOINT, or "
        "LABEL=CHECKPOINT for several.",
    )
    # Only a search reads these three.
    max_size: Annotated[ByteSize | None, Identity.BY_CONTENT] = Field(
        None,
        gt=0,
        description="Try no checkpoint whose weights are larger than this, such as 4.5GB. Default: no limit.",
    )
    max_bits: Annotated[float | None, Identity.BY_CONTENT] = Field(
        None,
        gt=0,
        description="Try no checkpoint with more bits than this for each quantized weight. Default: no "
        "limit.",
    )
    max_episodes: Annotated[int | None, Identity.NONE] = Field(
        None,
        gt=0,
        description="Play at most this many episodes, the baseline's included. Default: half of what a sweep "
        "of every checkpoint would play, and at least 4.5 runs. With --limit auto, a run counts as half of "
        "--max-tasks.",
    )

    @property
    def candidate_count(self) -> int:
        """How many candidates a sweep with these options tries."""
        baselines = 0 if self.baseline else 1
        return max(len(self.precisions) - baselines, 1)

    def arm_settings(self) -> ArmSettings:
        return ArmSettings(**{name: getattr(self, name) for name in ArmSettings.model_fields})
