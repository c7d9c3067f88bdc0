"""Turns a command's options into arms and built suites, and checks them before any long work."""
