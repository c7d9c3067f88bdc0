"""Plays a tool domain as a conversation between the agent and a simulated user."""
