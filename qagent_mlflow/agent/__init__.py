"""The agent loop, its protocols, the tool-call formats and the concurrent runner."""
