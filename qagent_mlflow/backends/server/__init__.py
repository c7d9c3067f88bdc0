"""The `server` back end: an OpenAI-compatible endpoint. Back ends that start a server use its client too."""
