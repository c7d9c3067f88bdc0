"""Registered model versions: what they store, how they are registered, and how an alias moves."""
