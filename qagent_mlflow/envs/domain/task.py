"""One task of a tool domain, as a generator makes it or a task file states it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Step(_Part):
    """One call of the reference solution."""

    tool: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    by: Literal["agent", "user"] = "agent"


class Detail(_Part):
    """Something that the user knows, and says when asked."""

    # What it is, such as email, zip_code or order_id.
    topic: str
    # A whole sentence in the user's voice.
    says: str
    # Words that show that the agent asks for it, besides the topic's own and its usual synonyms.
    cues: tuple[str, ...] = ()


class DomainTask(_Part):
    id: str
    kind: str | None = None
    # The user's first message.
    request: str
    details: tuple[Detail, ...] = ()
    # What the user asks for next, one at a time, each once the last has been dealt with.
    follow_ups: tuple[str, ...] = ()
    # The database. Left out, it is the domain's own.
    state: dict[str, JsonValue] | None = None
    solution: tuple[Step, ...] = ()
    # Facts that the agent must tell the user. A list gives the accepted wordings of one fact.
    must_tell: tuple[str | tuple[str, ...], ...] = ()

    @property
    def ticket(self) -> str:
        """All that the user would say, joined into one message."""
        return " ".join([self.request, *self.follow_ups, *(detail.says for detail in self.details)])
