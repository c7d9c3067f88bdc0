"""What is particular to the analysis of replayed traffic."""
