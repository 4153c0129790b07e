"""Thresholds of reading input, and of telling recordings from what only looks like them."""

MIN_ROWS = 10
"""Usable time points that a subject needs. Fewer support no test."""

MAX_GAPS = 0.1
"""A region missing at a larger share of rows is left out, rather than cost the others those."""

MIN_COMPLETE_ROWS = 0.5
"""The share of a run's rows that must remain once those with a missing cell are censored."""

CONFOUND_RANK_TOLERANCE = 1e-8
"""Directions among the confounds weaker than this share of the strongest are rounding error."""

SPARE_ROWS = 3
"""Rows that must be left beyond one for each confound: one for the mean, two to correlate."""

EXPLAINED = 1e-10
"""A region of which confounds leave a smaller share of the variance is one of the confounds."""

TR_TOLERANCE = 0.001
"""Repetition times that differ by a smaller share are one, rounded differently."""

# Clocks

EVEN_STEPS = 0.02
"""A table's column counts rows if no step differs from the mean step by this share of it."""

EXACT_STEPS = 1e-3
"""The same for a column of an array. It is stricter, as a short, smooth epoch is nearly a line."""

STEP_TOLERANCE = 0.35
"""How far from a whole number of rows a clock's step may be. Milliseconds at 256 Hz need 0.25."""

MAX_JITTER = 0.02
"""Time stamps that stray from a line by less than this share of their span only jitter."""

MAX_RESTORED = 4
"""A run grows at most this many times by getting deleted rows back. Wider gaps are no censoring."""

MIN_SHARED_EPOCHS = 0.5
"""If one or two epochs, and under this share, have the same onsets for all, that is by chance."""

# Headers and axes

CHANCE_HEADER = 1e-3
"""A first row of whole numbers is a header if the data would give one less often than this."""

SMOOTHNESS_MARGIN = 0.05
"""By how much, beyond sampling error, one axis must be the smoother to show which is time."""

FEWEST_TIME_POINTS = 60
"""A long table with fewer columns is not checked for being transposed: no recording is so short."""

SMOOTH_AS_TIME = 0.4
"""An array is taken to be transposed only if neighbouring columns correlate at least this much."""

# Rows that are no data

CHANCE_FROZEN = 1e-6
"""A row that repeats the last, or is all zeros, is censored if its cells would do so less often.

Ratings and motion energy repeat themselves often, and so are left alone.
"""

# Copies

SAME = 1 - 1e-5
"""Columns that correlate more are one column, rescaled or rounded."""

FEWEST_REGIONS_COMPARED = 5
"""With fewer regions, one strong stimulus can make two people nearly the same."""

CLOSER_THAN_OTHERS = 3
"""Two of a group are one person if 1 - r is this many times smaller than with other partners.

r is taken over regions, without the global signal. Among people who share little, this needs r of
0.67. Real strangers and twins reach 0.3, and a stimulus that drives everyone raises all alike.
"""

CLOSER_IN_FEW_REGIONS = 100
"""The same for fewer regions than `FEWEST_REGIONS_COMPARED`."""

MOST_VARIANTS = 4
"""Up to this many versions of one person are told from a subgroup, in a large enough study."""

PAIR_COPY = 0.98
"""Two recordings alone have no others to go by, so their regions must correlate this much."""

SHIFTED_COPY = 1 - 1e-4
"""A correlation this high at some shift marks a copy, however few the regions."""

PEAK_TO_BACKGROUND = 6
"""A copy's likeness is this many times that at other shifts, unlike mains hum's or a drift's."""

MEAN_OF_OTHERS = 0.01
"""A subject this much nearer the group's mean than the next nearest is that mean, rounded."""

SUSPICIOUS_LIKENESS = 0.55
"""Below this correlation no two recordings could pass the rules above, so none are compared."""

RISING_SHARE = 0.9
"""A clock or a counter rises in over this share of its steps. It may start again with each run."""

EVEN_SHARE, EVEN_STEP = 0.7, 1.01
"""An unnamed rising column is a clock if over this share of its steps are under this multiple of
the least. The longer ones are rows that were deleted."""

SPARSEST_ROW_NUMBERS = 4
"""Distinct whole numbers are shuffled row numbers if they span under this many times the rows."""

ONSET_JITTER = 1.5
"""Samples by which two clocks' offset may vary over epochs, as each rounds its onsets."""

PATHLENGTH_FACTOR = 6.0
"""MNE's default for turning fNIRS intensity into haemoglobin. It scales every channel alike."""
