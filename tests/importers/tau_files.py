"""Small result files in tau's formats."""

import json

from qagent_mlflow.importers import read_results


def imported(folder, content, rules=()):
    path = folder / "results.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return read_results(path, rules)


def say(role, content, **more):
    return {"role": role, "content": content, "tool_calls": None, **more}


def calls(role, *names, ids=None):
    made = [
        {"id": call_id, "name": name, "arguments": {"parcel": 7}, "requestor": role}
        for name, call_id in zip(names, ids or names, strict=True)
    ]
    return {"role": role, "content": None, "tool_calls": made}


def result(call_id, content, **more):
    return {"role": "tool", "id": call_id, "content": content, **more}


def task(task_id="1", wish="Find my parcel.", **more):
    return {"id": task_id, "user_scenario": {"instructions": wish}, "evaluation_criteria": None, **more}


def simulation(*messages, reason="user_stop", reward=1.0, **more):
    reward_info = None if reward is None else {"reward": reward}
    fields = {"task_id": "1", "trial": 0, "termination_reason": reason, "reward_info": reward_info}
    return fields | {"messages": list(messages), **more}


def tau2(*simulations, domain="retail", tasks=None, **info):
    settings = {
        "num_trials": 1,
        "max_errors": 10,
        "agent_info": {"implementation": "llm_agent", "llm": "small-4bit"},
        "user_info": {"implementation": "user_simulator", "llm": "large"},
        "environment_info": {"domain_name": domain},
    }
    return {"info": settings | info, "tasks": tasks or [task()], "simulations": list(simulations)}


def tau1(*messages, policy="# Retail Agent Policy\nBe kind.", gold="calculate", **more):
    content = {"instruction": "Find my parcel.", "actions": [{"name": gold, "kwargs": {}}]}
    traj = [say("system", policy), say("user", "Hello."), *messages]
    return {"task_id": 1, "reward": 1.0, "info": {"task": content}, "traj": traj, "trial": 0, **more}


def crashed(error, traceback="", **more):
    return tau1(reward=0.0, traj=[], info={"error": error, "traceback": traceback}, **more)
