"""What every back end needs to turn a conversation into a prompt: messages, templates and reasoning."""
