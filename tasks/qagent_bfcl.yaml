task: qagent_bfcl
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.envs.bfcl.suite:BfclSuite
summary: BFCL's four multi-turn sets, with 800 tasks in 200 scenarios.
metadata:
  version: 1
