"""`qagent gate`."""
