"""Explains a failed BFCL episode by the first turn that its checker rejects."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from qagent_mlflow.envs.state_difference import explain_failure, state_differences
from qagent_mlflow.episode import Failure

State = Mapping[str, Any]

_LONGEST_FACT = 200
_FOLDER_START = "<Directory: "
# The parts of the text that BFCL makes of its file system, which is all that its result files hold.
_FILE_SYSTEM = re.compile(
    r"""<Directory:\ (?P<folder>.*?),\ Parent:\ .*?,\ Contents:\ \{
      | <<File:\ (?P<file>.*?),\ Content:\ (?P<content>.*?)>>(?=,\ ['"]|\}>)
      | \}>""",
    re.DOTALL | re.VERBOSE,
)


def explain_bfcl_failure(
    error: Mapping[str, Any], final: State, goal: State, harmless: Sequence[State]
) -> Failure:
    """Return the cause. `error` is the checker's, and the states are those of the rejected turn.

    Where the state is right, the agent never got a result that the reference got. It cannot then have told
    the user, so the cause is `not_told`.
    """
    differences = state_differences(_opened(final), _opened(goal), [_opened(state) for state in harmless])
    details = error.get("details") or {}
    last_turn = (details.get("execution_result") or [{}])[-1]
    lacking = details.get("missing_items") or last_turn.get("ground_truth") or ()
    return explain_failure(differences, () if differences else [fact[:_LONGEST_FACT] for fact in lacking])


def _opened(value: Any) -> Any:
    """Return the state with its file system as nested mappings, so that a difference names one file."""
    if isinstance(value, Mapping):
        return {key: _opened(item) for key, item in value.items()}
    if not (isinstance(value, str) and value.startswith(_FOLDER_START)):
        return value
    folders: list[dict[str, Any]] = [{}]
    for part in _FILE_SYSTEM.finditer(value):
        if part["folder"] is not None:
            inner: dict[str, Any] = {}
            folders[-1][part["folder"]] = inner
            folders.append(inner)
        elif part["file"] is not None:
            folders[-1][part["file"]] = part["content"]
        elif len(folders) > 1:
            folders.pop()
    return folders[0]
