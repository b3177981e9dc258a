"""Measurements of rbfflow against its peers, each run as `python -m benchmarks.NAME`."""
