"""Linux: shims, toolchain directories and their index. See cudaenv/system.py for what a platform provides."""
