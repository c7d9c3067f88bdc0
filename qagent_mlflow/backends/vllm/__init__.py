"""The `vllm` back end: a `vllm serve` process that qagent starts and stops."""
