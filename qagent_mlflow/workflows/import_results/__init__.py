"""`qagent import`."""
