# Two candidates of studies/granite-llamacpp again, judged by replaying that study's baseline transcripts.
# Pass them as --traffic studies/granite-llamacpp/fp16/episodes.jsonl.gz.
model: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
backend: llamacpp
precisions: [fp16, q8_0, q8_0-kvq4_0]
tasks: [qagent_replay]
limit: 240
seed: 20261229
max_tokens: 256
context_length: 4096
concurrency: 8
llamacpp:
  args: --threads 1
replay:
  # The transcripts are of made-up tasks.
  share_traffic: true
