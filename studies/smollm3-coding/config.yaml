# SmolLM3-3B as a coding agent with the executor. Nothing was tuned on this seed.
# The question: do the solve paths shift at 4 bits? These are too few tasks for a PASS.
model: HuggingFaceTB/SmolLM3-3B
revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
backend: llamacpp
precisions: [bf16, q4_k_m]
tasks: [qagent_code_starter]
limit: 24
seed: 20270104
tool_format: prompted
thinking: off
context_length: 3072
concurrency: 12
llamacpp:
  args: --threads 2
