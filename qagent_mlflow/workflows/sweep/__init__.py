"""`qagent sweep`."""
