"""Linux: shims, toolchain directories and their index."""
