"""Finds, opens and resumes stored runs, sweeps and searches."""
