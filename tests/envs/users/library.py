"""A small domain of a team's own, and a way to talk to its scripted user."""

import asyncio

from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.task import Detail, DomainTask, Step
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.toolbox import NotAllowed
from qagent_mlflow.envs.users.scripted import ScriptedUser


def cancel_hold(state, title: str) -> str:
    """Cancel the hold on a book."""
    state["holds"].remove(title)
    return "Cancelled."


def restart_reader(state) -> str:
    """Restart your e-reader."""
    state["frozen"] = False
    return "The reader has restarted."


def charge_reader(state) -> str:
    """Charge your e-reader."""
    raise NotAllowed("I have no cable.")


def instructions_in(text, state):
    words = [word for word in text.lower().split() if word in ("restart", "charge")]
    return [Step(tool=f"{word}_reader", by="user") for word in words]


HOLD = DomainTask(
    id="hold",
    request="Please cancel my hold on Emma.",
    details=(Detail(topic="card_number", says="My card is 4471."),),
    solution=(Step(tool="cancel_hold", arguments={"title": "Emma"}),),
)
FROZEN = DomainTask(
    id="frozen",
    request="My reader is stuck.",
    state={"holds": [], "frozen": True},
    solution=(Step(tool="restart_reader", by="user"),),
)
COMPLAINT = "The screen is still frozen."


def library(*tasks):
    return Domain(
        name="library",
        policy="Ask for the card number, and get a yes before any change.",
        tools=[cancel_hold],
        tasks=lambda seed: tasks,
        state={"holds": ["Emma", "Ulysses"], "frozen": False},
        user_tools=[restart_reader, charge_reader],
        instructions_in=instructions_in,
        complaint=lambda task, state: COMPLAINT if state["frozen"] else None,
    )


class Chat:
    def __init__(self, task, domain=None):
        self.world = World(domain or library(task), task)
        self._user = ScriptedUser(self.world)
        self.last = asyncio.run(self._user.start())
        self.ending = None

    def __call__(self, text):
        assert self.ending is None, f"The user has left, saying: {self.last.content}"
        reaction = asyncio.run(self._user.respond(text))
        self.last, self.ending = reaction.message, reaction.ending
        assert self.last.content.strip()
        return self.last.content
