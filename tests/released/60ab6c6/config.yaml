# A team's config for two endpoints.
precisions:
  - bf16=http://127.0.0.1:35193/v1
  - gptq4=http://127.0.0.1:38199/v1
checkpoint: [bf16=s3://models/agent-bf16, gptq4=s3://models/agent-gptq4]
tasks: [qagent_tools_starter]
limit: 20
max-errors: 5
repair: unknown_tool
repair_precisions: [gptq4]
traces: 0
vllm:
  tensor_parallel: 2
coding:
  executor_calls: 3
