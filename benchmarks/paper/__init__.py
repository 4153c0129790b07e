"""The simulations of Ma, Lu and Liu, rerun: `python -m benchmarks.paper`."""
