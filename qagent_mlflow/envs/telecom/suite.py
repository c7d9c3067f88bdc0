"""The telecom domain, put together."""

from pathlib import Path

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.envs.domain.domain import Domain, State
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.telecom import changes, lookups, phone
from qagent_mlflow.envs.telecom.example import EXAMPLE
from qagent_mlflow.envs.telecom.instructions import instructions_in
from qagent_mlflow.envs.telecom.records import amount_of
from qagent_mlflow.envs.telecom.service import data_speed, has_service, sends_pictures, symptom
from qagent_mlflow.envs.telecom.tasks import generate
from qagent_mlflow.envs.telecom.unclear import unclear_steps


def outcome(state: State) -> object:
    """Return what works and what the account holds. A phone's settings count only through their effect."""
    return {
        "works": {
            "service": has_service(state),
            "data": data_speed(state),
            "pictures": sends_pictures(state),
        },
        "lines": state["lines"],
        "bills": {key: (bill["status"], amount_of(bill)) for key, bill in state["bills"].items()},
        "sim_orders": state["sim_orders"],
        "repairs": sorted(state["repairs"]),
        "transfers": state["transfers"],
    }


def complaint(task: DomainTask, state: State) -> str | None:
    """Return what the customer still sees wrong.

    It omits what the reference cannot fix, so that the call ends.
    """
    if not (seen := symptom(state)):
        return None
    reference = World(TELECOM, task)
    for step in task.solution:
        reference.act(step)
    return None if seen == symptom(reference.state) else seen


TELECOM = Domain(
    name="telecom",
    policy=Path(__file__).with_name("policy.md").read_text("utf-8").strip(),
    tools=(*lookups.TOOLS, *changes.TOOLS),
    user_tools=phone.TOOLS,
    tasks=generate,
    outcome=outcome,
    example=EXAMPLE,
    tool_timeout=None,
    ending_tools=frozenset({"transfer_to_human"}),
    # Each step on the phone costs a turn to ask for, and the longest tasks walk the whole manual.
    max_turns=100,
    instructions_in=instructions_in,
    unclear_steps=unclear_steps,
    complaint=complaint,
)


def suite(options: AgentOptions) -> DomainSuite:
    return DomainSuite(TELECOM, options)
