"""The suite for a team's own domain, which a Python file defines."""
