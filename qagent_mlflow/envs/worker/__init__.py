"""Runs another project's environments in a process of their own."""
