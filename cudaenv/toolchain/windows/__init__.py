"""Windows: .exe shims and MSVC."""
