"""Holds the function that tasks/qagent_replay.yaml names. Users copy that file, so the name cannot move."""
