"""The episode record: all that a model run leaves behind, and all that analysis reads."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Literal, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.spool import Spool
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.migrations import Json, upgrade_episode

SCHEMA_VERSION = 1
# For an imported task whose content the file does not hold. Only its id can pair it.
UNKNOWN_TASK_HASH = ""
# The label of a task that cannot be scored as things are set up. Its value says why.
UNSCORABLE = "unscorable"
# The label of an imported episode whose file names its user simulator. Other runs have a manifest for that.
USER_SIMULATOR = "user_simulator"
# The label of an imported episode whose file lists its tasks. Its value is their number.
LISTED_TASKS = "listed_tasks"
# The label that groups a suite's tasks by what they ask for.
TASK_KIND = "kind"
# The label of an imported outcome that tells one run of the tests from another.
RESULTS_ID = "results_id"
# The label of an imported outcome that has the hash of its file. A second run can write the same bytes.
RESULTS_HASH = "results_hash"
# The label of an imported outcome that a model graded. Its value names that model.
GRADER = "grader"
_OPENING = '{"schema"'
_DOCUMENT = re.compile(r"\s*(\[\s*\{|[\[{]\s*$)")


class Channel(StrEnum):
    """Why a tool call failed. Every failed call has exactly one."""

    MALFORMED_CALL = "malformed_call"
    UNKNOWN_TOOL = "unknown_tool"
    WRONG_SIDE_TOOL = "wrong_side_tool"
    BAD_ARGUMENTS = "bad_arguments"
    ENTITY_NOT_FOUND = "entity_not_found"
    RULE_VIOLATION = "rule_violation"
    OTHER = "other"
    USER_SIDE = "user_side"


class Verdict(StrEnum):
    AC = "AC"
    WA = "WA"
    TLE = "TLE"
    MLE = "MLE"
    OLE = "OLE"
    RE = "RE"
    CE = "CE"
    NO_CODE = "NO_CODE"


class Termination(StrEnum):
    AGENT_STOP = "agent_stop"
    USER_STOP = "user_stop"
    ERROR_BUDGET = "error_budget"
    MAX_TURNS = "max_turns"
    EMPTY_REPLY = "empty_reply"
    CUT_OFF = "cut_off"
    CONTEXT_OVERFLOW = "context_overflow"
    # The server refused a field of the request, such as response_format.
    REFUSED = "refused"
    # A team's command outlasted --command-timeout.
    TIMEOUT = "timeout"
    # Another program's agent loop gave up or crashed on a reply.
    AGENT_ERROR = "agent_error"
    SETUP_FAULT = "setup_fault"


class FailureCause(StrEnum):
    """Why a tool episode failed, the most serious first."""

    WRONG_WRITE = "wrong_write"
    MISSING_WRITE = "missing_write"
    NOT_TOLD = "not_told"


class TextFlaw(StrEnum):
    """What is wrong with a reply's text, as far as can be told without a judge."""

    REPETITION = "repetition"
    BROKEN_CHARACTERS = "broken_characters"
    FOREIGN_SCRIPT = "foreign_script"
    TEMPLATE_MARKERS = "template_markers"
    TOKEN_SALAD = "token_salad"
    # Only a replay has the rest, since they need a recorded answer.
    UNRELATED = "unrelated"
    MANGLED_WORDS = "mangled_words"
    UNGROUNDED_IDS = "ungrounded_ids"
    UNGROUNDED_NUMBERS = "ungrounded_numbers"
    CHANGED_FACTS = "changed_facts"
    UNFINISHED = "unfinished"


SuiteKind = Literal["tools", "coding", "replay", "command", "outcomes"]


class Record(BaseModel):
    """Stored data. Unknown keys are kept, so that a later release may add some without a new schema."""

    model_config = ConfigDict(extra="allow", frozen=True, validate_by_name=True, serialize_by_alias=True)


class ProgramRun(Record):
    """A valid executor call: one that reached the sandbox."""

    program: str
    failure: Verdict | None = None


class ToolCall(Record):
    raw: str
    # Set when the server or the chat template's parser took the call out of the text.
    id: str | None = None
    name: str | None = None
    arguments: JsonValue = None
    result: str | None = None
    error: Channel | None = None
    run: ProgramRun | None = None


class Replayed(Record):
    """How the model's reply to a recorded history compares with the reply that was recorded."""

    # With the recorded results of its calls. None in an episode without its text.
    recorded: "Message | None" = None
    # The tools that the recorded reply called.
    recorded_tools: tuple[str, ...] = ()
    # Set if the model's reply was cut off or empty, or the history did not fit in the context.
    ending: Termination | None = None
    # Whether the reply is whole, has no failed call that the recording lacks, and differs in nothing below.
    agrees: bool = False
    # None if either reply is incomplete. The last two are also None if the recording made no call.
    same_action: bool | None = None
    same_tool: bool | None = None
    same_arguments: bool | None = None
    # The arguments that differ, such as book_flight.passengers.
    changed: tuple[str, ...] = ()
    # Whether those are all shell commands in other words, which may be as good as the recorded ones.
    only_commands_changed: bool = False
    # How many arguments are prose in other words. They count as unchanged, and their meaning is not checked.
    reworded: int = 0
    # For a recorded answer in JSON: whether the reply is JSON with the same values that fits the schema.
    same_json: bool | None = None
    # Whether that reply is no JSON at all, or does not fit the request's schema.
    invalid_json: bool = False
    # The offered tools that the reply calls, and that the recorded conversation never does.
    unasked_tools: tuple[str, ...] = ()
    # The identifiers in the reply's calls that are nowhere in the history.
    ungrounded: tuple[str, ...] = ()
    # False if the traffic has no usable schema for a tool, so that wrong arguments can go unnoticed.
    has_schemas: bool = True
    # A salted hash of the reply, which shows whether two runs replied alike when the text is withheld.
    digest: str = ""

    @property
    def is_prose_answer(self) -> bool:
        """Whether the recording and the reply are both messages, and not calls or JSON."""
        return bool(self.same_action) and not self.recorded_tools and self.same_json is None


class TextCheck(Record):
    """What the checks of text found in one reply. It is stored in place of text that is withheld."""

    flaws: tuple[TextFlaw, ...] = ()
    # Whether the reply says anything besides its calls.
    has_text: bool = False
    # The lengths of all that the model wrote, and of the messages that it had been shown.
    characters: int = 0
    prompt_characters: int = 0


class Message(Record):
    """One turn. A call's result is stored on the call, so there is no tool role."""

    role: Literal["system", "user", "assistant"]
    # Without the reasoning and the native calls. Prompted calls and missed ones stay in it.
    content: str
    raw: str | None = None
    reasoning: str | None = None
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None
    # The model that a server says wrote this reply.
    model: str | None = None
    # Whether the reply came as a stream of chunks.
    streamed: bool = False
    # The request's fields, such as response_format, that the back end could not honour.
    ignored_fields: tuple[str, ...] = ()
    # The server refused the request with these fields, and accepted it without them. The reply is empty.
    refused_fields: tuple[str, ...] = ()
    # On a scripted user's message: whether it understood the agent's message before it.
    understood: bool | None = None
    # On the model's replies in a replay. Its other assistant messages are recorded history.
    replayed: Replayed | None = None
    text_check: TextCheck | None = None

    @property
    def spoken(self) -> str:
        """The content without the calls, which the prompted format leaves in it."""
        text = self.content
        for call in self.calls:
            text = text.replace(call.raw, "")
        return text.strip()


class KeptReply(Record):
    """A reply in an unscored episode. A retry that sends the same request gets it again."""

    request_hash: str
    # None if the conversation did not fit in the context.
    reply: Message | None
    # For a command's request: the HTTP status. The body is then the reply's raw text.
    status: int | None = None


class StateDifference(Record):
    """One place where the final state is not the goal. A value is None where the state has none."""

    cause: FailureCause
    # Such as orders/W318/status.
    path: str
    expected: JsonValue = None
    actual: JsonValue = None


class ReferenceCall(Record):
    """One call of a task's reference solution."""

    name: str
    arguments: JsonValue = None
    by: Literal["agent", "user"] = "agent"


class Failure(Record):
    # None if the state and the facts were right, and the episode failed by how it ended.
    cause: FailureCause | None = None
    differences: tuple[StateDifference, ...] = ()
    # The facts that the user had to be told, and was not.
    untold: tuple[str, ...] = ()
    # If the state is wrong: the reference solution's calls that were not made with the same arguments.
    missed_calls: tuple[ReferenceCall, ...] = ()


class Rejection(Record):
    """Why the judge did not accept a submission. Each text is a short excerpt, and is empty if unknown."""

    # The first hidden test that failed, and its place among them from 1. None if the program did not compile.
    test: str | None = None
    number: int | None = None
    tests: int
    input: str = ""
    expected: str = ""
    # None if the output was not kept: a problem's own checker read it, or the program was stopped.
    output: str | None = None
    # The compiler's message, or the end of what a program that crashed wrote to standard error.
    message: str = ""


class CommandRun(Record):
    """How a team's command ended, and what it asked for."""

    # None if qagent stopped it.
    exit_code: int | None = None
    # The end of what it printed. It is as private as the messages.
    output: str = ""
    # Each set of sampling fields in its requests. An empty set leaves everything to the engine.
    sampling: tuple[dict[str, JsonValue], ...] = ()
    # For an endpoint: the path and the body of the first request, so that it can be asked again. It is
    # private.
    first_request: tuple[str, dict[str, JsonValue]] | None = None


class Episode(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    suite: str
    kind: SuiteKind
    task_id: str
    task_hash: str
    trial: int = Field(ge=0)
    seed: int
    max_errors: int = Field(ge=1)
    messages: tuple[Message, ...]
    termination: Termination
    # None marks an unscored episode, and `fault` then says what the set-up did.
    reward: float | None = Field(ge=0, le=1)
    fault: str | None = None
    # Unscored for good: playing it again would not help, or would favour short replies.
    final_fault: bool = False
    # In an episode that a resumed run will play again: what the model has replied so far.
    kept_replies: tuple[KeptReply, ...] = ()
    # Whether the episode is unscored because the server silently cut its prompt.
    prompt_cut: bool = False
    # Why a tool episode failed. None if it did not, or if its source cannot tell.
    failure: Failure | None = None
    verdict: Verdict | None = None
    # None if the program was accepted, if there was none, or if the episode's source does not say.
    rejection: Rejection | None = None
    program: str | None = None
    # On the hidden tests, of the first program that the agent ran or submitted.
    first_verdict: Verdict | None = None
    # Whether the agent had to be asked for its final program. None if the rules never asked for one.
    asked_to_submit: bool | None = None
    # Whether it gave a final program. If not, the last one that it ran was judged.
    submitted: bool | None = None
    command: CommandRun | None = None
    # From 0 to 1, by the name of the team's scorer that gave it.
    scores: dict[str, float] = Field(default_factory=dict)
    # Whether its text must stay out of MLflow, CI files and logs. See analysis/privacy.py.
    private: bool = False
    # The task's, such as its difficulty.
    labels: dict[str, str] = Field(default_factory=dict)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    started_at: float | None = None
    seconds: float | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.suite, self.task_id, self.trial

    @property
    def scored(self) -> bool:
        return self.reward is not None

    @property
    def settled(self) -> bool:
        """Whether a resumed run keeps this episode, and does not play it again."""
        return self.scored or self.final_fault

    @property
    def success(self) -> bool:
        return self.reward == 1

    @property
    def calls(self) -> Iterator[ToolCall]:
        return (call for message in self.messages for call in message.calls)

    @property
    def errors(self) -> Counter[Channel]:
        return Counter(call.error for call in self.calls if call.error)

    def to_json(self) -> str:
        # ASCII, so that a write torn at any byte still leaves a file that decodes.
        return self.model_dump_json(ensure_ascii=True)


def is_model_reply(message: Message, kind: SuiteKind) -> bool:
    """Return whether the model under test wrote the message. A replay also holds recorded history."""
    return bool(message.replayed) if kind == "replay" else message.role == "assistant"


def model_replies(messages: Sequence[Message], kind: SuiteKind) -> list[Message]:
    return [message for message in messages if is_model_reply(message, kind)]


def same_program(first: str, second: str) -> bool:
    """Return whether two programs are equal apart from trailing white space."""
    return _trimmed_lines(first) == _trimmed_lines(second)


def _trimmed_lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


R = TypeVar("R", bound=Record)


def parse_record(kind: type[R], text: str, where: str, upgrade: Callable[[Json], Json] = dict) -> R:
    """Read one stored record. `where` names its file and line in error messages.

    `upgrade` is the record's function in migrations.py, if it has one.
    """
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line = f", on line {error.lineno}" if "\n" in text.strip() else ""
        raise InputError(
            f"{where} is not complete JSON ({error.msg}{line}). Correct it, or get the file again if it "
            "was cut off."
        ) from None
    noun = re.sub(r"\B(?=[A-Z])", " ", kind.__name__).lower()
    version = data.get("schema") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{where} is not a qagent {noun}: it has no schema version.")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{where} has schema {version}, and this qagent reads up to {SCHEMA_VERSION}. Upgrade qagent."
        )
    try:
        return kind.model_validate(upgrade(data))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InputError(f"{where} is not a valid {noun}: {field}: {first['msg']}.") from None


def read_episodes(path: str | Path) -> Sequence[Episode]:
    """Read the episodes of a JSON Lines file.

    A last line that a crash tore off is dropped, with a warning.
    """
    episodes, seen = Spool(Episode), set()
    for number, line in enumerate(read_lines(Path(path), "episodes file"), 1):
        if line.isspace():
            continue
        if not line.endswith("\n") and _OPENING.startswith(line[: len(_OPENING)]) and not _is_json(line):
            logging.getLogger(__name__).warning("The last line of %s is incomplete and was left out.", path)
            continue
        if not episodes and _DOCUMENT.match(line):
            raise InputError(
                f"{path} holds indented JSON or an array, and an episodes file has one episode a line. "
                "Convert it with `jq -c .`, or with `jq -c '.[]'` if it is an array."
            )
        episode = parse_record(Episode, line, f"Line {number} of {path}", upgrade_episode)
        if episode.key in seen:
            raise InputError(
                f"Line {number} of {path} repeats trial {episode.trial} of task {episode.task_id!r}. "
                "Keep each run in a file of its own."
            )
        seen.add(episode.key)
        # Only an unscored episode can differ from its line, by an upgrade.
        episodes.append(episode, line if episode.scored else episode.to_json())
    return episodes


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True
