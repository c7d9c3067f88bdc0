task: qagent_bfcl_base
class: !function qagent_mlflow.harness.task.AgentTask
suite: qagent_mlflow.envs.bfcl.suite:BaseSuite
summary: BFCL's 200 base multi-turn tasks.
metadata:
  version: 1
