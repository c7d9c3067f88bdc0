"""The `hf` back end: transformers in qagent's own process, on a CPU or one GPU."""
