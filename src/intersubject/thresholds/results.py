"""Thresholds of what is stored and reported."""

MOST_STORED = 1_500_000
"""Tests that are all kept. Their columns and table take about 400 MB."""

STORED_BY_CHANCE = 100_000
"""Past `MOST_STORED`, the cut-off is set so that about this many null tests are kept."""

LARGEST_CUTOFF = 0.01
"""No larger p-value is kept past `MOST_STORED`, since it could not be a discovery."""

POWER = 0.8
"""The customary chance of finding an effect, at which the detectable size is stated."""

MOST_NETWORKS = 50
"""With more labels, they name regions rather than networks, and their counts say nothing."""

LARGEST_PLAUSIBLE = 0.35
"""Few couplings in film recordings are larger. A study that needs more could find next to none."""
