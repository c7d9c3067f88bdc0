"""`qagent serve`, and the chat model that MLflow loads from a version."""
