task: qagent_bfcl_miss_param
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.envs.bfcl.suite:MissingParameterSuite
summary: BFCL's 200 tasks in which the user leaves out a value at first.
metadata:
  version: 1
