"""Failures that are not the model's. What the model does wrong is data, and lives in the episode."""

import importlib.util


class QagentError(Exception):
    """An error whose message is written for the user: what was wrong, where, and what to do next."""

    exit_code = 4


class InputError(QagentError):
    """Bad input, or a machine that is not set up for the request."""

    exit_code = 2


class RunError(QagentError):
    """Work that started and could not finish."""


class SetupFault(RunError):
    """The set-up failed one episode (a dead server, a broken sandbox). It is retried, then unscored."""


class FinalFault(SetupFault):
    """A fault after which the episode is not played again, now or on a resume."""


class SlowReply(FinalFault):
    """A reply outlasted the wait. It is never sampled again: that would favour short replies."""


class PromptCut(FinalFault):
    """The server dropped a part of the prompt without saying so."""

    def __str__(self) -> str:
        return f"the server silently cut the prompt to fit its context: {self.args[0]}"


class EndpointDown(RunError):
    """A server answers nothing any more. It stops the run, since every other episode would fail too."""


def require_extra(extra: str, *modules: str) -> None:
    """Name a missing optional dependency and its install command, without importing it."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(
            f"This command needs qagent's '{extra}' extra, because Python cannot find {', '.join(missing)}. "
            f"In a clone of qagent, run: pip install '.[{extra}]'"
        )
