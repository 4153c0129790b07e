"""Thresholds of ISC, ISFC and their tests."""

MIN_ROWS = 3
"""Two rows always correlate at ±1."""

CONSTANT_SPREAD = 1e-12
"""A series whose standard deviation is under this share of its mean varies only by rounding."""

LEAST_SPREAD = 1e-6
"""The same for the variance over the rows that two series share, which is summed in float32."""

TAPER_ROWS = 10
"""Rows over which a run fades in and out. Scanner start-up is shared for about as many."""

TAPER_SHARE = 0.1
"""The most of a short run that each of its two fades may take."""

MOSTLY_FADED = 0.4
"""Tests that cannot fade a run leave out the rows whose weight would be under this."""

LEAST_ISFC_VARIANCE = 1e-5
"""A variance under this share of the terms whose difference it is, is float32's rounding."""

PERIODIC = 0.6
"""A design that correlates this well with a distant rotation of itself is periodic. Rotations would
then repeat a real effect, and hide it."""
