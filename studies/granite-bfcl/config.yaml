# Whether Granite 4.0 350M solves enough of BFCL to compare precisions on it. A CPU reads prompts slowly, so the tasks
# are among those with the fewest turns and tools, and replies are short. They are no sample of the benchmark.
model: ibm-granite/granite-4.0-350m
revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
backend: llamacpp
precisions: [fp16, q8_0]
tasks: [qagent_bfcl]
seed: 20261229
max_tokens: 128
max_turns: 14
context_length: 8192
concurrency: 2
llamacpp:
  args: --threads 1
coding:
  ids:
    - multi_turn_base_100
    - multi_turn_base_104
    - multi_turn_base_105
    - multi_turn_base_115
    - multi_turn_base_120
    - multi_turn_base_121
    - multi_turn_base_122
    - multi_turn_base_123
    - multi_turn_base_126
    - multi_turn_base_127
    - multi_turn_base_132
    - multi_turn_base_146
    - multi_turn_miss_param_100
    - multi_turn_miss_param_104
    - multi_turn_miss_param_105
    - multi_turn_miss_param_115
    - multi_turn_miss_param_120
    - multi_turn_miss_param_132
    - multi_turn_long_context_100
    - multi_turn_miss_func_100
