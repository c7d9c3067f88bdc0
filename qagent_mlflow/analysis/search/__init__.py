"""The procedure of `qagent search`, apart from the running of models."""
