"""Checkpoints as plain torch models: loading them, rounding their weights, and measuring the damage."""
