"""What this host has: GPUs, toolkits, Pythons, torches, MSVC."""
