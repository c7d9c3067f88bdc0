# SmolLM3-3B on retail. Nothing was tuned on this seed. The questions:
# 1. Does a flat score hide more errors at 4 bits, and does a budget of two errors show them?
# 2. Does the repair prompt remove them?
# They can be put only if the baseline solves enough, so it plays first, and at least three tasks must be solved.
model: HuggingFaceTB/SmolLM3-3B
revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
backend: llamacpp
# It solved one, so q4_k_m was not played.
precisions: [bf16]
tasks: [qagent_retail]
limit: 10
seed: 20270104
tool_format: prompted
thinking: off
context_length: 10240
concurrency: 10
llamacpp:
  args: --threads 2
