"""Windows: .exe shims, MSVC and safe paths. See cudaenv/system.py for what a platform provides."""
