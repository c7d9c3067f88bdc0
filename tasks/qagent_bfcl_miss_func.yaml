task: qagent_bfcl_miss_func
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.envs.bfcl.suite:MissingFunctionSuite
summary: BFCL's 200 tasks in which a tool is withheld at first.
metadata:
  version: 1
