"""Decides how a command's episode ended, and whether that was the model's doing or the set-up's."""

import math
from collections.abc import Sequence
from pathlib import Path

import orjson

from qagent_mlflow.backends.server.error_causes import Cause
from qagent_mlflow.envs.command.traffic import Seen
from qagent_mlflow.episode import Channel, Message, Termination
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.io.text import read_text

_LARGEST_RESULT = 2**20
_INVALID = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL, Channel.BAD_ARGUMENTS)
_SOLVED, _FAILED = 0, 1


class CommandFault(SetupFault):
    """A fault of the set-up. Its `detail` may quote the traffic, and so is kept apart."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def refused_by_gateway(reason: str) -> CommandFault:
    return CommandFault(f"the gateway refused a request: {reason.rstrip('.')}")


def outcome(
    exit_code: int | None, result: Path, seen: Seen, messages: Sequence[Message]
) -> tuple[Termination, float]:
    """Return the ending and the reward, or raise CommandFault. No exit code means a timeout."""
    if seen.outage:
        raise CommandFault("the engine failed a request", seen.outage)
    flaw = _flaw_of_last_reply(seen, messages)
    # Servers refuse a history that holds a broken call or an empty reply, which is the model's doing.
    if seen.last and seen.last.cause is Cause.SETUP and not flaw:
        if seen.last.is_own_error:
            raise refused_by_gateway(seen.last.error)
        raise CommandFault("the agent's last request was refused", seen.last.error)
    if exit_code is None:
        if seen.was_delayed:
            raise CommandFault("the command ran out of time after the engine had failed a request")
        return Termination.TIMEOUT, 0
    if exit_code not in (_SOLVED, _FAILED):
        if flaw:
            return flaw, 0
        raise CommandFault(f"the command exited with code {exit_code}")
    reward = _written_reward(result) if result.exists() else float(exit_code == _SOLVED)
    if flaw and reward == 0:
        return flaw, reward
    return Termination.AGENT_STOP, reward


def _flaw_of_last_reply(seen: Seen, messages: Sequence[Message]) -> Termination | None:
    """Return the ending of an agent that stops here, if the model gave it reason to."""
    if seen.last and seen.last.cause is Cause.CONTEXT_OVERFLOW:
        return Termination.CONTEXT_OVERFLOW
    last = next((message for message in reversed(messages) if message.role == "assistant"), None)
    if last is None:
        return None
    if last.cut_off:
        return Termination.CUT_OFF
    if any(call.error in _INVALID for call in last.calls):
        return Termination.AGENT_ERROR
    return None if last.calls or last.content.strip() else Termination.EMPTY_REPLY


def _written_reward(result: Path) -> float:
    try:
        text = read_text(result, "result", _LARGEST_RESULT)
        reward = orjson.loads(text)["reward"]
    except (InputError, ValueError, LookupError, TypeError):
        reward = math.nan
    if not isinstance(reward, int | float) or not 0 <= reward <= 1:
        raise CommandFault('the file in QAGENT_RESULT must hold a reward from 0 to 1, as in {"reward": 0.5}')
    return float(reward)
