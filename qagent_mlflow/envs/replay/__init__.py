"""qagent_replay: asks the model for each decision in a team's recorded conversations."""
