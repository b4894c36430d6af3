"""Checking the whole chain, from the shell's variables to the GPU."""
