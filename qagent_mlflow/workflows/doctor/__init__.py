"""`qagent doctor`, and the checks that `sweep` and `evaluate` also run before any long work."""
