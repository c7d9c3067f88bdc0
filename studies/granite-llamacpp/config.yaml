# Granite 4.0 350M on llama.cpp. docs/evidence.md has the results. Nothing was tuned on this seed.
model: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
backend: llamacpp
precisions: [fp16, q8_0, q8_0-kvq4_0, q4_k_m]
control: true
tasks: [qagent_tools_starter]
limit: 240
seed: 20261229
context_length: 4096
concurrency: 8
llamacpp:
  args: --threads 1
