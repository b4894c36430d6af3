"""Choosing a Python and a torch; making, attaching and changing an environment."""
