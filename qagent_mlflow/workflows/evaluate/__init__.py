"""`qagent evaluate`."""
