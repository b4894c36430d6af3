"""`python -m benchmarks [calls] [installs]`: each row beside its peer, in one run."""
