"""Reads an agent's logs as conversations, for replay and for calibration."""
