task: qagent_bfcl_long_context
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.envs.bfcl.suite:LongContextSuite
summary: BFCL's 200 tasks with very long tool results.
metadata:
  version: 1
