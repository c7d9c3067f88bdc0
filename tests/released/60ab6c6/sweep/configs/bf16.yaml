trials: 1
seed: 1234
max_errors: 5
top_p: 1.0
top_k: 0
tool_format: auto
call_tag: tool_call
reply_timeout: 3600.0
user: auto
repair: []
held_out: false
coding:
  difficulty: []
  source: []
  ids: []
  skip_ids: []
  executor_calls: 3
  sandbox: native
precisions:
- bf16=http://127.0.0.1:35193/v1
- gptq4=http://127.0.0.1:38199/v1
tasks:
- qagent_tools_starter
limit: 20
backend: auto
cpu_dtype: float32
traces: 0
repair_precisions:
- gptq4
stop_early: false
checkpoint:
- bf16=s3://models/agent-bf16
- gptq4=s3://models/agent-gptq4
checks: true
executor: local
quantize: {}
vllm:
  tensor_parallel: 2
  args: []
  startup_timeout: 1800.0
ray: {}
