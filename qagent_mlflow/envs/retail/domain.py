"""The retail domain, and its suite."""

from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.retail.example import EXAMPLE
from qagent_mlflow.envs.retail.outcome import outcome
from qagent_mlflow.envs.retail.policy import POLICY
from qagent_mlflow.envs.retail.tasks import generate
from qagent_mlflow.envs.retail.tools import account, lookups, pending, sent

RETAIL = Domain(
    name="retail",
    policy=POLICY,
    tools=(*lookups.TOOLS, *pending.TOOLS, *sent.TOOLS, *account.TOOLS),
    tasks=generate,
    outcome=outcome,
    example=EXAMPLE,
    tool_timeout=None,
    ending_tools=frozenset({account.transfer_to_human.__name__}),
)


def suite(options: AgentOptions) -> DomainSuite:
    return DomainSuite(RETAIL, options)
