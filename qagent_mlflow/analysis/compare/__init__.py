"""Compares candidates with a baseline, task by task."""
