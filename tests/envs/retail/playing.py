"""The default tasks, and ways to play steps on them."""

from itertools import islice

from qagent_mlflow.config.options import DEFAULT_SEED
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.retail.domain import RETAIL
from qagent_mlflow.envs.retail.tasks import cases
from qagent_mlflow.envs.retail.tools import lookups

CASES = list(islice(cases(DEFAULT_SEED), RETAIL.default_tasks))
TASKS = [case.task for case in CASES]
READS = {tool.__name__ for tool in lookups.TOOLS}


def first(kind):
    return next(task for task in TASKS if task.kind == kind)


def writes(task):
    return [step for step in task.solution if step.tool not in READS]


def facts(task):
    return [fact if isinstance(fact, str) else fact[0] for fact in task.must_tell]


def changed(step, **arguments):
    return step.model_copy(update={"arguments": step.arguments | arguments})


def play(task, steps, told=None):
    """The reward, and the channels of the calls that failed. By default every fact is told."""
    world = World(RETAIL, task)
    errors = [error for step in steps if (error := world.act(step).error)]
    return world.reward(facts(task) if told is None else told), errors


def customer(task):
    """The one whom the reference solution looks up."""
    return task.state["customers"][task.solution[1].arguments["customer_id"]]


def own_orders(task):
    owner = customer(task)["customer_id"]
    return [order for order in task.state["orders"].values() if order["customer_id"] == owner]
