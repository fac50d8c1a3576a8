"""Benchmarks for those who change lc-ray. Run `python -m benchmarks --help` at the top of a clone."""
