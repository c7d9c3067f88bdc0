# One model of the coding study. See docs/evidence.md.
model: mistralai/Devstral-Small-2507
# Mistral publishes no 4-bit checkpoints, so these are other people's.
precisions:
  - bf16
  - awq4=cyankiwi/Devstral-Small-2507-AWQ-4bit
  - gptq4=RedHatAI/Devstral-Small-2507-quantized.w4a16
tasks: [qagent_ojbench_cpp, qagent_ojbench_python]
# The study's three seeds.
trials: 3
backend: vllm
context_length: 32768
coding:
  executor_calls: 5
tool_format: native
vllm:
  tool_parser: mistral
  # Only Mistral's own tokenizer is published, and the 4-bit weights are only in Hugging Face's format.
  args: --tokenizer-mode mistral --config-format hf --load-format hf
