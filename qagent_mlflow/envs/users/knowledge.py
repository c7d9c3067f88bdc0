"""What the scripted user knows, and which of it they have said."""

from collections.abc import Iterable, Sequence

from qagent_mlflow.envs.domain.task import Detail
from qagent_mlflow.envs.users import phrases
from qagent_mlflow.envs.users.hearing import Heard, mentions, usual_topics
from qagent_mlflow.envs.users.topics import IDENTITY, canonical, has_cue


class Knowledge:
    def __init__(self, details: Sequence[Detail]) -> None:
        self._details = details
        self._given: set[Detail] = set()
        # Given for an earlier request, so probably not what the agent is after now.
        self._stale: set[Detail] = set()

    @property
    def given(self) -> list[Detail]:
        return [detail for detail in self._details if detail in self._given]

    @property
    def unsaid(self) -> list[Detail]:
        return [detail for detail in self._details if detail not in self._given]

    def say(self, details: Iterable[Detail]) -> list[str]:
        """Return the sentences for these details.

        A stale one is skipped once, and said if it is asked for again.
        """
        wanted = dict.fromkeys(details)
        fresh = [detail for detail in wanted if detail not in self._stale]
        self._stale.difference_update(wanted)
        self._given.update(fresh)
        return [detail.says for detail in fresh if detail.says.strip()]

    def turn_to_next_request(self) -> None:
        self._stale = {detail for detail in self._given if not identifies(detail)}

    def asked_for(self, heard: Heard) -> list[Detail]:
        cued = self.cued_by(heard.requests)
        asked = [it for it in self._details if it in cued or heard.asks_for(canonical(it.topic))]
        if any(map(phrases.IDENTIFY.search, heard.requests)):
            # "Tell me who you are, and your number" still wants a name.
            topics = IDENTITY if IDENTITY.isdisjoint(usual_topics(heard)) else {"name"}
            asked += [detail for detail in self._details if canonical(detail.topic) in topics]
        return asked

    def lacks(self, heard: Heard) -> list[str]:
        """Return the usual topics that were asked for and that the user has no detail about."""
        known = {canonical(detail.topic) for detail in self._details}
        return [topic for topic in usual_topics(heard) if topic not in known]

    def cued_by(self, texts: Sequence[str]) -> list[Detail]:
        return [detail for detail in self._details if any(has_cue(text, detail.cues) for text in texts)]

    def named_in(self, texts: Sequence[str]) -> list[Detail]:
        return [detail for detail in self._details if mentions(texts, canonical(detail.topic))]

    def on_transfer(self) -> list[Detail]:
        return [
            detail
            for detail in self._details
            if canonical(detail.topic) == "transfer" or "transfer" in map(canonical, detail.cues)
        ]


def identifies(detail: Detail) -> bool:
    return canonical(detail.topic) in IDENTITY
