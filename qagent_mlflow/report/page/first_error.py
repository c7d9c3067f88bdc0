"""Finds the failed call that an episode never recovered from, which is where its failure began."""

from qagent_mlflow.analysis.writes import is_write
from qagent_mlflow.episode import Channel, Episode
from qagent_mlflow.report.page.reason import Reason, error_text, placed_calls, short

# Each channel's name as a cause, and what happened to the call.
CALL_ERRORS = {
    Channel.MALFORMED_CALL: ("Malformed call", "did not parse"),
    Channel.UNKNOWN_TOOL: ("Unknown tool", "names a tool that does not exist"),
    Channel.WRONG_SIDE_TOOL: ("The user's tool", "names a tool that only the user has"),
    Channel.BAD_ARGUMENTS: ("Invalid arguments", "has invalid arguments"),
    Channel.ENTITY_NOT_FOUND: ("No such record", "names a record that does not exist"),
    Channel.RULE_VIOLATION: ("Refused call", "was refused"),
    Channel.OTHER: ("Failed call", "failed"),
}


def explain_first_error(episode: Episode) -> Reason | None:
    """A later write that works mends any error, and a later look-up mends all but a failed write."""
    unmended = []
    for place, call in placed_calls(episode):
        if call.error in CALL_ERRORS:
            unmended.append((place, call))
        elif not call.error and episode.messages[place.turn].role == "assistant":
            unmended = (
                [] if is_write(call.name) else [placed for placed in unmended if is_write(placed[1].name)]
            )
    if not unmended:
        return None
    place, call = unmended[0]
    assert call.error
    cause, happened = CALL_ERRORS[call.error]
    which = f"Its call of {short(call.name, 40)}" if call.name else "Its call"
    return Reason(
        cause, f'{which} {happened}: "{error_text(call)}"', place, "The first thing that went wrong"
    )
