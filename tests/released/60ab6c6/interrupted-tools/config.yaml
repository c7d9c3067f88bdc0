trials: 1
seed: 1234
max_errors: 10
top_p: 1.0
top_k: 0
tool_format: auto
call_tag: tool_call
concurrency: 1
reply_timeout: 3600.0
user: auto
repair: []
held_out: false
coding:
  difficulty: []
  source: []
  ids: []
  skip_ids: []
  sandbox: native
precisions: []
tasks:
- qagent_tools_starter
limit: 6
backend: auto
cpu_dtype: float32
base_url: http://127.0.0.1:35193/v1
traces: 0
repair_precisions: []
stop_early: false
checkpoint: []
checks: true
executor: local
quantize: {}
vllm:
  args: []
  startup_timeout: 1800.0
ray: {}
