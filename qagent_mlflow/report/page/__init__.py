"""The parts of the HTML report: its checks, its list of tasks, and why each episode failed."""
