"""Imports the multi-turn results of BFCL's own runner, from the folder with its result/ and score/."""
