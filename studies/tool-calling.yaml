# The tool-calling study. It needs --model, --user-model and --user-base-url. See docs/evidence.md.
precisions: [bf16, gptq8, gptq4]
tasks: [qagent_tau2_telecom, qagent_tau2_retail]
limit: 114
trials: 4
max_errors: 10
context_length: 32768
