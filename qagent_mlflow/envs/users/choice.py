"""Chooses which kind of simulated user a run has."""

from typing import Literal

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.errors import InputError

UserKind = Literal["scripted", "llm", "solo"]


def user_kind(options: AgentOptions) -> UserKind:
    named = bool(options.user_model or options.user_base_url)
    if options.user == "auto":
        return "llm" if named else "scripted"
    if named and options.user != "llm":
        raise InputError(
            f"--user {options.user} has no use for a user model. Remove either --user or --user-model."
        )
    return options.user
