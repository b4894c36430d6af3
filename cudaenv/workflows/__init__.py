"""Whole jobs, with no command line: they take a context and give back values."""
