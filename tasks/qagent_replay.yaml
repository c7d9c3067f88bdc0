task: qagent_replay
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.plan.replay_suite:replay_suite
summary: Repeat each decision in your own agent's logs (--traffic), and compare it with the recorded one.
metadata:
  version: 1
