# One model of the coding study. See docs/evidence.md.
model: Qwen/Qwen2.5-Coder-7B-Instruct
precisions:
  - bf16
  - awq4=Qwen/Qwen2.5-Coder-7B-Instruct-AWQ
  - gptq4=Qwen/Qwen2.5-Coder-7B-Instruct-GPTQ-Int4
tasks: [qagent_ojbench_cpp, qagent_ojbench_python]
# The study's three seeds.
trials: 3
backend: vllm
context_length: 32768
coding:
  executor_calls: 5
# This family does not write <tool_call>, even after examples, so vLLM's hermes parser finds no calls.
tool_format: prompted
call_tag: tools
