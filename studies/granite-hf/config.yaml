# Granite 4.0 350M on the hf back end, with the same tasks as studies/granite-llamacpp.
model: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
backend: hf
precisions: [bf16, gptq8, gptq4]
tasks: [qagent_tools_starter]
limit: 240
seed: 20261229
context_length: 4096
concurrency: 32
