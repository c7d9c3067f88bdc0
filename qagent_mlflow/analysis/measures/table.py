"""The table of measures. The summary, the comparison, the policy, the report and MLflow all read it.

To add a measure, add a row to MEASURES. Outputs list the measures in the order of the rows, and where two
change alike, a finding names the earlier one.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from qagent_mlflow.analysis.errors import repeated_failures
from qagent_mlflow.analysis.measures.coding import SolvePath, programs_run, revisions
from qagent_mlflow.analysis.measures.measure import Better, Digest, Grouping, Measure, Shown, Unit, Within
from qagent_mlflow.analysis.measures.tally import Tally, share
from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import Channel, FailureCause, SuiteKind, Termination, TextFlaw, Verdict

SHARE, COUNT = Unit.SHARE, Unit.COUNT
HIGHER, LOWER = Better.HIGHER, Better.LOWER
ALL: tuple[SuiteKind, ...] = tuple(KINDS)
# The kinds of suite whose episodes hold what the agent said and did.
PLAYED: tuple[SuiteKind, ...] = tuple(kind for kind in KINDS if KINDS[kind].has_transcripts)
SOLVED_OR_FAILED: tuple[SuiteKind, ...] = tuple(kind for kind in KINDS if KINDS[kind].is_solved_or_failed)
WHOLE_TASKS: tuple[SuiteKind, ...] = tuple(kind for kind in PLAYED if kind in SOLVED_OR_FAILED)
TOOLS: tuple[SuiteKind, ...] = ("tools",)
CODING: tuple[SuiteKind, ...] = ("coding",)
REPLAY: tuple[SuiteKind, ...] = ("replay",)

# Each channel's wording, and the kinds of suite that have it. The first three need no environment.
_CHANNELS = {
    Channel.MALFORMED_CALL: ("malformed tool calls", PLAYED),
    Channel.UNKNOWN_TOOL: ("calls to tools that do not exist", PLAYED),
    Channel.WRONG_SIDE_TOOL: ("calls to the user's tools", WHOLE_TASKS),
    Channel.BAD_ARGUMENTS: ("invalid tool arguments", PLAYED),
    Channel.ENTITY_NOT_FOUND: ("calls for records that do not exist", WHOLE_TASKS),
    Channel.RULE_VIOLATION: ("calls that break a rule of the domain", WHOLE_TASKS),
    Channel.OTHER: ("other failed calls", WHOLE_TASKS),
    Channel.USER_SIDE: ("calls that the user made and that failed", WHOLE_TASKS),
}
_FAILURES = {
    FailureCause.WRONG_WRITE: "episodes with a wrong write",
    FailureCause.MISSING_WRITE: "episodes that only missed a write",
    FailureCause.NOT_TOLD: "episodes that only left a fact untold",
}
# Any reply can have these flaws, and one such reply marks its episode.
_FLAWS = {
    TextFlaw.REPETITION: "{episode}s with a repetition loop",
    TextFlaw.BROKEN_CHARACTERS: "{episode}s with broken characters",
    TextFlaw.FOREIGN_SCRIPT: "{episode}s with a script that the conversation does not use",
    TextFlaw.TEMPLATE_MARKERS: "{episode}s with leaked template markers",
    TextFlaw.TOKEN_SALAD: "{episode}s with token salad",
}
_FLAWS_OF_ANSWERS = {
    TextFlaw.UNRELATED: "answers that have nothing to do with the recorded one",
    TextFlaw.MANGLED_WORDS: "answers with misspelled, joined or shuffled words",
    TextFlaw.UNGROUNDED_IDS: "answers with an identifier from nowhere",
    TextFlaw.UNGROUNDED_NUMBERS: "answers with a number from nowhere",
    TextFlaw.CHANGED_FACTS: "answers with another number in the place of a recorded one",
    TextFlaw.UNFINISHED: "answers that break off",
}
# Each ending's wording, and its wording as a share of a replay's decisions, if a decision can end so.
_ENDINGS = {
    Termination.AGENT_STOP: ("episodes that the agent ended", None),
    Termination.USER_STOP: ("episodes that the user ended", None),
    Termination.ERROR_BUDGET: ("episodes that spent the error budget", None),
    Termination.MAX_TURNS: ("episodes that ran out of turns", None),
    Termination.EMPTY_REPLY: ("episodes that ended in an empty reply", "empty replies"),
    Termination.CUT_OFF: ("episodes cut off by the token limit", "cut-off replies"),
    Termination.CONTEXT_OVERFLOW: (
        "episodes that overflowed the context",
        "histories too long for the context",
    ),
    Termination.REFUSED: (
        "episodes in which the server refused a request",
        "requests that the server refused",
    ),
    Termination.TIMEOUT: ("episodes whose command ran out of time", None),
    Termination.AGENT_ERROR: ("episodes in which the agent's own loop gave up", None),
}


@cache
def budget_row(budget: int) -> Measure:
    """There is one for each budget up to the run's own."""
    wordings = {1: "success with no failed call", 2: "success with at most one failed call"}
    wording = wordings.get(budget, f"success with fewer than {budget} failed calls")
    return Measure(
        f"budget/{budget}", wording, SHARE, HIGHER, WHOLE_TASKS, lambda tally: tally.solved_within(budget),
        shown=Shown.ALWAYS if budget in (1, 2, 3, 5) else Shown.NEVER,
        digests=(Digest.PARENT_RUN, Digest.LM_EVAL) if budget == 2 else (),
    )  # fmt: skip


def _errors(channel: Channel) -> Measure:
    wording, kinds = _CHANNELS[channel]
    is_agents = channel is not Channel.USER_SIDE
    return Measure(
        f"errors/{channel}", wording, COUNT, LOWER, kinds, lambda tally: tally.errors_in(channel),
        gated=is_agents, is_mistake=is_agents, digests=(Digest.LM_EVAL,),
        # Traffic may have no schema to check a call against.
        optional=channel is Channel.BAD_ARGUMENTS,
    )  # fmt: skip


def _incidence(channel: Channel) -> Measure:
    return replace(
        _errors(channel), name=f"incidence/{channel}", wording=f"{{episode}}s with {_CHANNELS[channel][0]}",
        unit=SHARE, compute=lambda tally: tally.has_error_in(channel), shown=Shown.NEVER, digests=(),
    )  # fmt: skip


def _failure(cause: FailureCause) -> Measure:
    does_harm = cause is FailureCause.WRONG_WRITE
    return Measure(
        f"failure/{cause}", _FAILURES[cause], SHARE, LOWER, TOOLS, lambda tally: tally.failed_by(cause),
        optional=True, is_mistake=does_harm, groupings=(Grouping.KIND,),
        digests=(Digest.PARENT_RUN, Digest.HISTORY) if does_harm else (),
    )  # fmt: skip


def _flaw(flaw: TextFlaw) -> Measure:
    return Measure(
        f"text/{flaw}", _FLAWS[flaw], SHARE, LOWER, PLAYED, lambda tally: tally.has_flaw(flaw),
        optional=True, is_mistake=True,
    )  # fmt: skip


def _flaw_of_answers(flaw: TextFlaw) -> Measure:
    return Measure(
        f"text/{flaw}", _FLAWS_OF_ANSWERS[flaw], SHARE, LOWER, REPLAY,
        lambda tally: tally.share_of_answers_with(flaw), optional=True, is_mistake=True,
    )  # fmt: skip


@cache
def score_row(scorer: str) -> Measure:
    """There is one for each of a team's scorers."""
    return Measure(
        f"score/{scorer}", f"the score of {scorer}", SHARE, HIGHER, PLAYED,
        lambda tally: tally.episode.scores.get(scorer), shown=Shown.ALWAYS,
    )  # fmt: skip


def _path(
    name: str, wording: str, better: Better, *paths: SolvePath, digests: Collection[Digest] = ()
) -> Measure:
    return Measure(
        f"path/{name}", wording, SHARE, better, CODING, lambda tally: tally.path in paths,
        shown=Shown.ALWAYS, digests=digests, is_habit=SolvePath.UNSOLVED not in paths,
    )  # fmt: skip


def _verdict(verdict: Verdict) -> Measure:
    better = HIGHER if verdict is Verdict.AC else LOWER
    return Measure(
        f"verdict/{verdict}", f"{verdict} verdicts", SHARE, better, CODING,
        lambda tally: tally.episode.verdict is verdict,
    )  # fmt: skip


def _first_verdict(verdict: Verdict) -> Measure:
    return replace(
        _verdict(verdict), name=f"first_verdict/{verdict}", wording=f"{verdict} verdicts on first programs",
        compute=lambda tally: tally.first_verdict is verdict, compared=False, gated=False,
    )  # fmt: skip


def _ending(reason: Termination) -> Measure:
    wording, of_decisions = _ENDINGS[reason]
    row = Measure(
        f"termination/{reason}", wording, SHARE, LOWER, WHOLE_TASKS, lambda tally: tally.ended_by(reason)
    )
    # Who ends a conversation that went well says nothing about damage.
    if reason in (Termination.AGENT_STOP, Termination.USER_STOP):
        return replace(row, compared=False, gated=False, shown=Shown.NEVER)
    return replace(row, kinds=PLAYED, wording_in={"replay": of_decisions}) if of_decisions else row


# In a policy, this stands for the score of each scorer that the runs have.
EVERY_SCORE = "score/all"

# fmt: off
MEASURES = (
    Measure(
        "success", "success", SHARE, HIGHER, ALL, lambda tally: tally.success,
        wording_in={"replay": "agreement with the recorded replies"},
        shown=Shown.ALWAYS, digests=tuple(Digest), groupings=(Grouping.KIND,),
    ),
    Measure(
        "agreement/action", "agreement on calling a tool or writing a message", SHARE, HIGHER, REPLAY,
        lambda tally: share(decision.same_action for decision in tally.decisions),
        shown=Shown.ALWAYS, digests=(Digest.HISTORY, Digest.LM_EVAL),
    ),
    Measure(
        "agreement/tool", "agreement on the tool", SHARE, HIGHER, REPLAY,
        lambda tally: share(decision.same_tool for decision in tally.decisions),
        optional=True, shown=Shown.ALWAYS, digests=(Digest.LM_EVAL,), groupings=(Grouping.TOOL,),
    ),
    Measure(
        "agreement/arguments", "agreement on the tool and its arguments", SHARE, HIGHER, REPLAY,
        lambda tally: share(decision.same_arguments for decision in tally.decisions),
        optional=True, shown=Shown.ALWAYS, digests=(Digest.LM_EVAL,), groupings=(Grouping.TOOL,),
    ),
    Measure(
        "agreement/json", "agreement on answers in JSON", SHARE, HIGHER, REPLAY,
        lambda tally: share(decision.same_json for decision in tally.decisions), optional=True,
    ),
    Measure(
        "changed_arguments", "calls of the recorded tool with changed arguments", SHARE, LOWER, REPLAY,
        Tally.changed_arguments, optional=True, compared=False, shown=Shown.NEVER, groupings=(Grouping.TOOL,),
    ),
    Measure(
        "unasked_calls", "conversations with a call of a tool that their recording never calls", SHARE, LOWER,
        REPLAY, lambda tally: any(decision.unasked_tools for decision in tally.decisions),
        groupings=(Grouping.UNASKED_TOOL,),
    ),
    *map(_errors, Channel),
    Measure(
        "errors/all", "failed tool calls", COUNT, LOWER, PLAYED,
        lambda tally: tally.errors.total() - tally.errors[Channel.USER_SIDE],
        is_mistake=True, is_total=True, groupings=(Grouping.KIND,),
        digests=(Digest.PARENT_RUN, Digest.HISTORY),
    ),
    Measure(
        "errors/tool_name", "wrong tool names", COUNT, LOWER, PLAYED,
        lambda tally: tally.errors[Channel.UNKNOWN_TOOL] + tally.errors[Channel.WRONG_SIDE_TOOL],
        is_mistake=True, is_total=True,
    ),
    Measure(
        "ungrounded_ids", "identifiers that are not in the history", COUNT, LOWER, REPLAY,
        lambda tally: sum(len(decision.ungrounded) for decision in tally.decisions),
        is_mistake=True, shown=Shown.ALWAYS, digests=(Digest.LM_EVAL,),
    ),
    *map(_failure, FailureCause),
    Measure(
        "deleted_records", "episodes that wrongly deleted a record", SHARE, LOWER, TOOLS,
        Tally.deleted_records, optional=True, is_mistake=True,
    ),
    Measure(
        "false_claims", "episodes that claim an action that was not taken", SHARE, LOWER, TOOLS,
        Tally.claimed_falsely, optional=True, is_mistake=True,
    ),
    *map(_flaw, _FLAWS),
    *map(_flaw_of_answers, _FLAWS_OF_ANSWERS),
    Measure(
        "text/invalid_json", "conversations with a JSON answer that does not parse or fit its schema", SHARE,
        LOWER, REPLAY, lambda tally: any(decision.invalid_json for decision in tally.decisions),
        is_mistake=True,
    ),
    Measure(
        "sound_success", "success with flawless text", SHARE, HIGHER, PLAYED,
        lambda tally: tally.sound_success, wording_in={"replay": "agreement with flawless text"},
        compared=False, gated=False, is_total=True, groupings=(Grouping.TURN, Grouping.PROMPT_LENGTH),
    ),
    _path("one_shot", "one-shot solves", HIGHER, SolvePath.ONE_SHOT, digests=tuple(Digest)),
    _path(
        "loop", "solves that used the executor", HIGHER, SolvePath.VERIFIED, SolvePath.REPAIRED,
        digests=(Digest.LM_EVAL,),
    ),
    _path("verified", "solves checked and then submitted unchanged", HIGHER, SolvePath.VERIFIED),
    _path("repaired", "solves after a revision", HIGHER, SolvePath.REPAIRED),
    _path("unsolved", "unsolved episodes", LOWER, SolvePath.UNSOLVED),
    # This row stands for those of all budgets.
    budget_row(2),
    # The executor is a coder's only tool, so any call, however broken, is an attempt at it.
    Measure(
        "executor/attempted", "attempted executor calls", COUNT, HIGHER, CODING,
        lambda tally: len(list(tally.episode.calls)),
    ),
    Measure(
        "executor/valid", "valid executor calls", COUNT, HIGHER, CODING,
        lambda tally: len(programs_run(tally.episode)),
    ),
    Measure(
        "executor/revisions", "revisions of the program", COUNT, HIGHER, CODING,
        lambda tally: revisions(tally.episode), gated=False,
    ),
    Measure(
        "submission/asked", "episodes that had to be asked for the final program", SHARE, LOWER, CODING,
        lambda tally: tally.episode.asked_to_submit, gated=False,
    ),
    Measure(
        "submission/missing", "episodes that gave no final program", SHARE, LOWER, CODING,
        lambda tally: None if tally.episode.submitted is None else not tally.episode.submitted, optional=True,
    ),
    *map(_first_verdict, Verdict),
    *map(_verdict, Verdict),
    *map(_ending, _ENDINGS),
    *map(_incidence, Channel),
    Measure(
        "repeated_failures", "failed calls that repeat an earlier one", COUNT, LOWER, WHOLE_TASKS,
        lambda tally: repeated_failures(tally.episode), compared=False, gated=False,
    ),
    Measure(
        "turns", "the agent's replies", COUNT, LOWER, PLAYED, lambda tally: len(tally.replies),
        is_length=True, shown=Shown.ALWAYS, groupings=(Grouping.KIND,),
    ),
    Measure(
        "output_tokens", "output tokens", COUNT, LOWER, PLAYED, lambda tally: tally.episode.completion_tokens,
        optional=True, is_length=True, shown=Shown.NEVER, digests=(Digest.HISTORY,),
    ),
    # It takes the place of output_tokens if a run's server counted none.
    Measure(
        "estimated_tokens", "estimated output tokens", COUNT, LOWER, PLAYED, Tally.estimated_tokens,
        compared=False, gated=False, is_total=True,
    ),
    Measure(
        "user/not_understood", "messages that the user did not understand", COUNT, LOWER, WHOLE_TASKS,
        Tally.misunderstood, compared=False, gated=False, shown=Shown.ALWAYS,
    ),
    Measure(
        "kind/success", "success on each kind of task", SHARE, HIGHER, SOLVED_OR_FAILED, lambda tally: None,
        optional=True, within=Within(Grouping.KIND, "success"),
    ),
    Measure(
        "tool/agreement", "agreement on each tool", SHARE, HIGHER, REPLAY, lambda tally: None,
        optional=True, within=Within(Grouping.TOOL, "agreement/arguments"),
    ),
    Measure(
        "tool/changed_arguments", "changed arguments in each tool", SHARE, LOWER, REPLAY, lambda tally: None,
        optional=True, within=Within(Grouping.TOOL, "changed_arguments"),
    ),
    Measure(
        "tool/unasked_calls", "unasked calls of each tool", SHARE, LOWER, REPLAY, lambda tally: None,
        optional=True, within=Within(Grouping.UNASKED_TOOL, "unasked_calls"),
    ),
    Measure(
        "turn/success", "agreement in early and late turns", SHARE, HIGHER, REPLAY, lambda tally: None,
        optional=True, within=Within(Grouping.TURN, "sound_success"),
    ),
    Measure(
        "prompt/success", "success at each length of prompt", SHARE, HIGHER, PLAYED, lambda tally: None,
        wording_in={"replay": "agreement at each length of prompt"},
        optional=True, within=Within(Grouping.PROMPT_LENGTH, "sound_success"),
    ),
)
# fmt: on
