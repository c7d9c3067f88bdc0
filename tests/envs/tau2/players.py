"""Scripted agents and users for tau2's tasks, played through the real runner."""

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, catalog
from tests.support.episodes import play_all
from tests.support.server import MODEL, in_turn, says

STOP = "###STOP###"
ROAMING = "[mobile_data_issue]data_saver_mode_on|user_abroad_roaming_enabled_off[PERSONA:Easy]"


def suite_of(domain, user=None, judge=None, **options):
    """`user` and `judge` are servers. With no user, the agent is solo."""
    options |= {"user_model": MODEL, "user_base_url": user.url} if user else {"user": "solo"}
    if judge:
        options |= {"judge_model": MODEL, "judge_base_url": judge.url}
    return build_suite(catalog()[f"qagent_tau2_{domain}"].target, AgentOptions(**options))


def all_tasks(suite):
    return suite.tasks(0, suite.default_tasks)


def task_of(suite, task_id):
    [task] = [task for task in all_tasks(suite) if task.id == task_id]
    return task


def play(server, suite, *tasks, **options):
    name = f"qagent_tau2_{suite.domain}"
    return play_all(server, [EpisodeJob(name, suite, task, 0) for task in tasks], **options)


def criteria(task):
    return task.content["task"]["evaluation_criteria"]


def gold_calls(task):
    return [(action["name"], action["arguments"]) for action in criteria(task)["actions"]]


def facts(task):
    return " ".join(["That is all.", *(criteria(task)["communicate_info"] or [])])


def solo_script(task, calls=None):
    last = says(None, ("done", {})) if task.content["task"]["ticket"] else says(facts(task))
    return in_turn(*(says(None, call) for call in (gold_calls(task) if calls is None else calls)), last)


def gold_dialogue(task):
    """The agent's replies and the user's, when each does their own gold actions."""
    agent, user = [], [says("I need help.")]
    for action in criteria(task)["actions"]:
        call = says(None, (action["name"], action["arguments"]))
        if action["requestor"] == "user":
            agent.append(says(f"Please run {action['name']}."))
            user += [call, says("I did.")]
        else:
            agent.append(call)
    return [*agent, says(facts(task))], [*user, says(STOP)]


def play_dialogues(server, user, suite, dialogues):
    """Each is (task, the agent's replies, the user's). One by one, because tasks can share a scenario."""
    episodes = []
    for task, ours, theirs in dialogues:
        server.script = in_turn(*ours)
        user.script = in_turn(*theirs)
        episodes += play(server, suite, task)
        server.requests.clear()
        user.requests.clear()
    return episodes
