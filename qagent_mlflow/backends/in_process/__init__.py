"""Runs a model inside qagent's own process. The hf back end and stock lm-eval's models use it."""
