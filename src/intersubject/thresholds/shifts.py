"""When a subject counts as shifted in time, or as not following the others."""

MAX_LAG = 60
"""Rows searched in each direction, and never more than a quarter of the longest run."""

COMPARED_REGIONS = 300
"""Subjects are compared on at most this many regions, evenly spread. More add little."""

COMPONENTS = 48
"""Principal components that are compared. From 48 to 128, films gave equally sharp peaks."""

HALF_WEIGHT_RANK = 3
"""Until the shared signal is known, it is sought mostly in the strong components, by their rank."""

EMPTY_COMPONENT = 1e-3
"""A component with under this share of the mean variance holds little but rounding."""

LOUDEST_ROW = 2.5
"""A row's energy is capped at this many times the median, so that motion does not set the lag."""

TAPERED_ROWS = 10
"""Rows faded at each end of a run. The ends coincide for everyone, shifted or not."""

SPECTRUM_FLOOR = 0.02
"""Whitening stops at this share of the peak power, to leave alone what a filter has emptied."""

SMOOTHING = 1 / 40
"""Spectra are smoothed over this share of the frequencies."""

SHARED_BAND_ERRORS = 2.0
"""Standard errors taken off the agreement at each frequency, so that noise gets no weight."""

FALSE_GROUP_RATE = 1e-4
"""The nominal chance of a clear peak among all lags, runs and subjects of a group of strangers.

It is small because real recordings have heavier tails than the normal curve.
"""

FALSE_PEAK_RATE = 0.002
"""In a group that clearly agrees, the chance of a clear peak for a subject who does not."""

CLEAR_AGREEMENT = 5.0
"""Standard errors from which a group clearly shares a signal."""

BETTER_PEAK = 3.0
"""Standard errors by which a lag must beat the one that it replaces."""

MOST_SWEEPS = 4
"""Passes over the subjects. The second seldom moves anyone."""

SHARPENING = 4
"""The final lag weights each frequency by this power of it.

People's haemodynamic responses differ by about 0.9 s at 0.02 Hz, but by 0.3 s at 0.25 Hz, whereas
a wrong clock moves all frequencies alike.
"""

FINE_REACH = 2.0
"""Radians, at the typical frequency, searched around a peak: short of the troughs beside it."""

NATURAL_SPREAD = 0.3
"""The standard deviation of the lags of people on one clock, in radians at the typical frequency.

Four films, with a row every 0.8 to 2 s, gave 0.2 to 0.35.
"""

ENVELOPE_SHARE = 0.6
"""The most that the peak of the envelope counts in a lag, beside the peak of the curve itself.

A slow haemodynamic response moves the curve, and hardly its envelope; but the envelope is noisier.
Mixing them cut the spread of 26 viewers' lags by a third.
"""

FEWEST_FOR_SPREAD = 8
"""A group of this size can show that its own spread is less than `NATURAL_SPREAD`."""

ODDS_OF_NO_SHIFT = 16
"""No shift is taken to be this many times as likely as any one shift."""

STRAGGLER_ISC = 0.45
"""A subject under this share of the group's upper-quartile ISC does not follow the others."""
