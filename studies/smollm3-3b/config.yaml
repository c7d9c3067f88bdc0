# SmolLM3-3B on llama.cpp. Nothing was tuned on this seed. The questions:
# 1. What is the smallest stack that passes?
# 2. How many episodes does each verdict take, against a fixed 500 tasks?
# 3. Does an importance matrix rescue 4 bits?
model: HuggingFaceTB/SmolLM3-3B
revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
backend: llamacpp
precisions:
  - bf16
  - q8_0
  - q8_0-kvq8_0
  - q6_k
  - q5_k_m
  - q4_k_m
  - {label: q4_k_m-imatrix, precision: q4_k_m, quantize: {imatrix: true}}
tasks: [qagent_tools_starter]
limit: auto
max_tasks: 600
seed: 20270103
tool_format: prompted
thinking: off
context_length: 2048
concurrency: 12
llamacpp:
  args: --threads 2
