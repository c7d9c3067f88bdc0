"""Says why an episode failed, and where in its transcript."""

from collections.abc import Iterator

from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import Episode, Failure, FailureCause, Rejection, Termination, Verdict
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.page.first_error import explain_first_error
from qagent_mlflow.report.page.reason import (
    Mismatch,
    Place,
    Reason,
    error_text,
    last_reply,
    placed_calls,
    short,
)
from qagent_mlflow.report.page.replay_view import explain_replay
from qagent_mlflow.report.page.text_flaws import explain_text
from qagent_mlflow.report.page.writes import explain_write

# Each ending's cause, its sentence, and the mark on the last reply.
_ENDINGS = {
    Termination.MAX_TURNS: ("Out of turns", "It had not finished after {replies}.", "The last reply"),
    Termination.CUT_OFF: (
        "Reply cut off",
        "Its reply reached the token limit before it held a whole call or answer.",
        "The reply that was cut off",
    ),
    Termination.EMPTY_REPLY: ("Empty reply", "It replied with no text and no call.", "The empty reply"),
    Termination.CONTEXT_OVERFLOW: (
        "Context full",
        "The conversation no longer fitted in the model's context after {replies}.",
        "The last reply that fitted",
    ),
    Termination.AGENT_ERROR: (
        "Agent gave up",
        "The agent's own loop ended the episode on a reply that it could not use.",
        "The last reply",
    ),
    Termination.REFUSED: ("Request refused", "The server refused a field of the request.", "The refusal"),
    Termination.TIMEOUT: ("Out of time", "The command was stopped after {replies}.", "The last reply"),
}
# Each verdict's name, and what the program did on the test.
VERDICTS = {
    Verdict.AC: ("Accepted", "was accepted"),
    Verdict.WA: ("Wrong answer", "gave a wrong answer"),
    Verdict.TLE: ("Time limit exceeded", "ran out of time"),
    Verdict.MLE: ("Memory limit exceeded", "ran out of memory"),
    Verdict.OLE: ("Output limit exceeded", "printed too much"),
    Verdict.RE: ("Runtime error", "crashed"),
    Verdict.CE: ("Compile error", "did not compile"),
    Verdict.NO_CODE: ("No program", "was never submitted"),
}


def explain(episode: Episode, other: Episode | None = None, *, check_text: bool = True) -> list[Reason]:
    """Return a failure's reasons, from the first thing that went wrong, and then the flaws in its text.

    `other` is the episode that it is compared with. A replay leads with a decision that the other got right.
    Checking the text takes most of the time, so a caller that knows it to be flawless can leave that out.
    """
    flaws = explain_text(episode) if check_text and episode.scored else []
    return [*_explain_outcome(episode, other), *flaws]


def _explain_outcome(episode: Episode, other: Episode | None) -> list[Reason]:
    if not episode.scored:
        return [Reason("Not scored", f"The set-up failed, not the model: {short(episode.fault or '?', 300)}")]
    if episode.success:
        return []
    if episode.kind == "replay":
        return explain_replay(episode, other)
    ending = list(_ending(episode))
    if episode.verdict not in (None, Verdict.AC):
        # An episode that ended badly submitted nothing, which needs no second reason.
        return ending if ending and episode.verdict is Verdict.NO_CODE else [*ending, _rejected(episode)]
    outcome = list(_outcome(episode, episode.failure, other)) if episode.failure else []
    # A wrong write is harm that was done, whatever came before it. A bad ending explains what was left
    # undone.
    if episode.failure and episode.failure.cause is FailureCause.WRONG_WRITE:
        return [*outcome, *ending]
    reasons = [*ending, *outcome] or [_unexplained(episode)]
    first = explain_first_error(episode)
    return [first, *reasons] if first and first.place not in [reason.place for reason in outcome] else reasons


def _ending(episode: Episode) -> Iterator[Reason]:
    failed = [(place, call) for place, call in placed_calls(episode) if call.error]
    if episode.termination is Termination.ERROR_BUDGET:
        if not failed:
            yield Reason("Error budget spent", "It was stopped for too many errors.", last_reply(episode))
            return
        # All the calls of a reply are run, so more can fail after the one that spends the budget.
        number = min(episode.max_errors, len(failed))
        place, call = failed[number - 1]
        which = f", the last to {short(call.name, 40)}" if call.name else ""
        text = f'It was stopped after {counted(number, "failed call")}{which}: "{error_text(call)}"'
        yield Reason("Error budget spent", text, place, "The error that spent the budget")
    elif found := _ENDINGS.get(episode.termination):
        cause, text, mark = found
        count = sum(message.role == "assistant" for message in episode.messages)
        replies = f"{count} {'reply' if count == 1 else 'replies'}"
        yield Reason(cause, text.format(replies=replies), last_reply(episode), mark)


def _outcome(episode: Episode, failure: Failure, other: Episode | None) -> Iterator[Reason]:
    if failure.differences:
        yield explain_write(episode, failure, other)
    if failure.untold:
        facts = " or ".join(f'"{short(fact)}"' for fact in failure.untold[:3])
        # BFCL has no facts to tell. It checks that the agent obtained each result.
        verb = "obtained the result" if "bfcl" in episode.suite else "told the user"
        yield Reason(
            "Fact not told",
            f"It never {verb} {facts}.",
            _last_words(episode),
            "The last message, with the fact still not told",
            quotes=[("Facts not told", "\n".join(failure.untold))] if len(failure.untold) > 3 else [],
            is_secondary=bool(failure.differences),
        )


def _last_words(episode: Episode) -> Place | None:
    messages = enumerate(episode.messages)
    turns = [turn for turn, message in messages if message.role == "assistant" and message.spoken]
    return Place(turns[-1]) if turns else last_reply(episode)


def _rejected(episode: Episode) -> Reason:
    assert episode.verdict
    cause, happened = VERDICTS[episode.verdict]
    place, found = last_reply(episode), episode.rejection
    if episode.verdict is Verdict.NO_CODE:
        return Reason(cause, "Its final reply held no program.", place, "The reply with no program")
    text, mark = f"Its program {happened}", f"The submission: {cause.lower()}"
    if not found:
        known = "" if episode.verdict is Verdict.CE else " The episode does not record on which test."
        return Reason(cause, f"{text}.{known}", place, mark)
    if found.number is None:
        errors = [line for line in found.message.splitlines() if "error" in line.lower()]
        text += f': "{short(errors[0])}"' if errors else "."
        return Reason(cause, text, place, mark, quotes=[("The compiler's message", found.message)])
    text += f" on hidden test {found.number} of {found.tests}{_detail(found)}."
    mismatches = (
        [] if found.output is None else [Mismatch("Output", found.expected, found.output or "nothing")]
    )
    quotes = {
        f"Input of the test {found.test}": found.input,
        "Expected output": "" if mismatches else found.expected,
        "Error output": found.message,
    }
    return Reason(cause, text, place, mark, mismatches, [quote for quote in quotes.items() if quote[1]])


def _detail(found: Rejection) -> str:
    if found.message.strip():
        return f', with "{short(found.message.strip().splitlines()[-1])}"'
    if found.output is None:
        return ""
    printed, expected = short(found.output, 30), short(found.expected, 30)
    if printed == expected:
        return ", with an output that begins like the answer"
    return f': it printed "{printed}" instead of "{expected}"' if printed else ": it printed nothing"


def _unexplained(episode: Episode) -> Reason:
    if not KINDS[episode.kind].has_transcripts:
        cause = "Partly solved" if episode.reward else "Not solved"
        return Reason(cause, f"The reward was {episode.reward:g}. The file of results may say why.")
    if command := episode.command:
        text = (
            f"It exited with {command.exit_code}."
            if not episode.reward
            else f"It gave the reward {episode.reward:g}."
        )
        quotes = [("The end of its output", command.output)] if command.output else []
        return Reason("The command failed", text, quotes=quotes)
    if episode.failure:
        text = "No wrong write, missing write or untold fact was found, so another check of the task failed."
        return Reason("Another check failed", text)
    text = "The episode ended normally and was scored as failed. Its file does not record why."
    return Reason("Cause not recorded", text)
