"""`python -m benchmarks [calls] [installs] [builds] [logs]`: each row beside its peer, in one run."""
