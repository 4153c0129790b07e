"""Timings beside peers: `python -m benchmarks.speed [JOB...] [--quick]`."""
