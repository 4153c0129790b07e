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

LOOK_ALIKE_STEPS = 6
"""Rounds that give a surrogate a time course's skew. Many more would turn it into a rotation."""

SAME_STIMULUS_SHARE = 0.7
"""Groups whose ISC with each other is under this share of the lower ISC within them had different
stimuli. One stimulus gives about 1, and stimuli that differ for half of their length give 0.5."""

CLEARLY_APART = 1e-3
"""The chance below which such a shortfall is not put down to noise."""

FEWEST_EVENTS = 3
"""Separate stretches that a condition needs. Fewer cannot stand for their kind of moment."""

FEWEST_EVENT_ROWS = 10
"""Rows that a condition needs. A correlation of fewer is mostly bias."""

FEWEST_WINDOWS = 4
"""Windows that must fit in a recording without overlap, for one to stand out or follow anything."""

FEWEST_RESAMPLES = 50
"""Under this, no family-wise p-value could be much below 0.05."""

FEWEST_IN_GROUP = 3
"""People that a group needs. Two give one pair, and no spread."""

RESAMPLES = 200
"""Rotations or surrogates by default. Tests pool them, so p-values go far below 1 in 200."""

MOMENT_DRAWS = 4000
"""The fewest permutations from which a tail is fitted. Kurtosis needs about as many."""

COUNT_ERRORS = 2.0
"""A fitted p-value may fall this many standard errors below the counted one, and no further."""

NO_EVIDENCE = 0.6745
"""The most |z| (p = 0.5) where the estimate and the tested statistic differ in sign."""

TIE = 1e-4
"""Statistics that agree to this share are the same arrangement, summed in another order."""

SHARED_BEYOND = 1.75
"""The z of a region's ISC from which its shared signal starts to widen the null of its ISFC.
At 1, chance alone widened it enough that resting people's edges had p < 0.05 3.6% of the time."""

SMOOTHED_FREQUENCIES = 9
"""Frequencies over which the shared part of a region's power is averaged."""

STIMULUS_REGIONS = 1000
"""Regions sampled to tell whether two groups had one stimulus. More add little precision."""
