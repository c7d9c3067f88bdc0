# Granite 4.0 350M as a coding agent on llama.cpp. These are too few tasks for a PASS.
model: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
backend: llamacpp
precisions: [fp16, q8_0, q4_k_m]
tasks: [qagent_code_starter]
limit: 24
seed: 20261229
context_length: 4096
concurrency: 8
llamacpp:
  args: --threads 1
