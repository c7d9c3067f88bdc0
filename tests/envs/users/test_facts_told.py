import asyncio

import pytest

from qagent_mlflow.envs.conversation.suite import DomainEnvironment
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.users.user import Ticket
from qagent_mlflow.episode import Message, ToolCall
from tests.envs.users.library import library

CALL = '<tool_call>{"name": "cancel_hold", "arguments": {"title": "Emma"}}</tool_call>'


@pytest.mark.parametrize(("words", "reward"), [("One moment.", 0), ("It is Emma.", 1)])
def test_a_fact_inside_a_prompted_call_was_not_told(words, reward):
    task = DomainTask(id="ask", request="Which book is on hold?", must_tell=("Emma",))
    environment = DomainEnvironment(World(library(task), task), Ticket(task.ticket))
    said = Message(role="assistant", content=f"{words} {CALL}", calls=(ToolCall(raw=CALL),))
    assert asyncio.run(environment.score([said])).reward == reward
