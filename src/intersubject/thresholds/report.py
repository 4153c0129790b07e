"""Thresholds of what the report shows."""

SMALLEST_SHOWN_P = 1e-6
"""Smaller p-values are shown as a bound. Null studies measure how often any of some tens of
thousands of tests passes, which checks the tail about this far and no further."""

SHORTEST_TR = 0.3
"""Seconds between rows under which a recording is described by its sampling rate, as for EEG."""
