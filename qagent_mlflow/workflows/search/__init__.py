"""`qagent search`."""
