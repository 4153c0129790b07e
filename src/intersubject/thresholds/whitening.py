"""How recordings become independent rows, and which regions are fit to be tested."""

FEWEST_ROWS = 15
"""With fewer independent rows, the tests' approximations fail."""

SINGLE_PRECISION_FROM = 4_000_000
"""Values from which float32 is used. Its rounding is far under the sampling error."""

# Segments

LONGEST_SEGMENT = 4000
"""Filling gaps is cubic in their number, so longer runs are taken in parts."""

SHORTEST_SEGMENT = 8
"""A shorter run has no spectrum to speak of, and is left out."""

FEWEST_FREQUENCIES = 4
"""A segment must keep more frequencies than it loses to drift."""

# Start-up and drift

STARTUP_ROWS = 10
"""Group means of different runs correlate over their first ten volumes, so those always go."""

ROWS_A_STARTUP_ROW = 50
"""A short run or epoch loses only one row in this many, unless more are loud."""

LONGEST_STARTUP = 40
"""Loud rows later than this are more likely the stimulus than the scanner."""

ROWS_A_LOUD_STARTUP_ROW = 5
"""However loud its start, a run keeps four fifths of its rows."""

LOUD_START = (1.5, 2.5)
"""A loud start exceeds the median energy by this ratio, and by this many robust deviations."""

SETTLING_TIMES = (4, 12)
"""Time constants, in rows, of the decays that span what is left of start-up."""

ROWS_A_SETTLING_TIME = 15
"""A decay is removed only from a run that is this many times as long as it."""

SHORTEST_DETRENDED = 30
"""In a shorter run, a line and a parabola would cost too large a share of the rows."""

# Outliers

SPIKE = (5.0, 4.0)
"""A spike exceeds the median jump by this ratio, and by this many robust deviations."""

SPIKE_PEAK = 0.5
"""A spike throws its neighbours off by a quarter as much, which must not count as spikes too."""

LOUD_ROW = 2.5
"""Standard deviations at which a row's energy is capped. Under 1% of normal rows reach it."""

LOUD_MEAN_ROW = 8.0
"""The same for a group's mean, in which strong moments of the stimulus must be left alone."""

AXIS_SUBJECTS = 4
"""A group's strong axes are found from about as many rows as this many subjects have."""

MOST_AXIS_ROWS = 800
"""With more regions than this, this many rows are enough to show the strong axes."""

STRONG_AXIS = (1.1, 1.5)
"""A strong axis has this many times the variance that noise can reach, and that a region has."""

# The spectrum

SMOOTHING_DOF = 200
"""Independent values behind each point of a smoothed spectrum, which is then good to about 10%."""

PROBED_FREQUENCIES = 200
"""Frequencies from which the number of independent regions is judged."""

LEAKAGE_SIMILARITY = 0.2
"""Coefficients two apart that are more alike than this have leaked from the ends of the run."""

POWER_FLOOR = 1e-3
"""A frequency this far under the strongest ones holds little but rounding."""

STRONGEST_QUANTILE = 0.97
"""The quantile of power that stands for the strongest frequencies. Drift lies above it."""

END_SAMPLES = 1.7
"""Independent samples of a low-passed run that are refitted at each end. One left some leakage."""

ROWS_AN_END_ROW = 20
"""No more than one row in this many is refitted at each end."""

LOW_PASSED = 0.7
"""A run is taken to be low-passed if it keeps less than this share of the frequencies."""

SETTLED_FLOOR = 1e-4
"""Takes the place of `POWER_FLOOR` once the ends no longer leak."""

LEAST_RECOVERED = 0.05
"""The ends are left as they are unless refitting them adds this share of frequencies."""

# Band weights

WEIGHT_BANDS = 8
"""Bands that are compared, to learn whether the shared signal is uneven."""

FEWEST_ROWS_A_BAND = 12
"""With fewer, a band's agreement is too rough to act on."""

UNEVEN_RATIO = 1.5
"""Weights pay only if the best band has this many times the agreement of the rest."""

UNEVEN_EVIDENCE = 6.0
"""Standard errors by which it must do so. Unrelated subjects do not give that many."""

WEIGHT_SMOOTHING = 1 / 40
"""The share of all rows over which weights are smoothed."""

LEAST_WEIGHT_SHARE = 0.02
"""No frequency is taken to have less than this share of the best one's signal."""

# Gaps

MOST_SHARING_GAPS = 4
"""In a group this small, a moment that one person lacks says little."""

SHARED_GAPS_KEEP = 0.8
"""It is then censored for all, if that keeps this share of the information."""

MOST_FILLING_PASSES = 12
"""Turns of filling gaps and estimating the spectrum."""

SETTLED_SPECTRUM = (0.95, 0.1)
"""Filling stops when this share of the spectrum moves by less than this, in logarithms."""

DEEPEST_SPECTRUM = 1e-7
"""Filling assumes at least this share of the peak power everywhere, to stay well conditioned."""

LEAST_PRESENT = 0.05
"""Power is scaled up for gaps as if at least this share of a frequency were left."""

LOST_SHARE = 0.2
"""A direction that has lost more than this share of its variance no longer counts as a row."""

LEAST_VARIANCE = 0.1
"""Someone with less variance in a scene is mostly censored there, and is not scaled up in full."""

LEAST_NOISE_SHARE = 0.25
"""The correction for gaps takes the noise to be at least this share, or it would diverge."""

NEARLY_WHOLE = 0.95
"""Where gaps leave more of the shared covariance, each region is corrected by itself."""

CLEAR_EDGE = 3.0
"""Otherwise edges with a larger |z| are corrected together."""

MOST_REFINED = 2.0
"""That may change a correction by at most this factor, so no estimate changes sign."""

# Regions

MOST_LACKING = 0.05
"""A region is analysed if no more than this share of a group lack it.

The correction for their absence is right to the first order in this share.
"""

COMPLETING_PASSES = 3
"""Each pass over those who lack a region cuts the error by the share that they make up."""

LEAST_RIDGE = 1e-3
"""Added to the variances from which a missing region is predicted, in case they are collinear."""

SAME = 1e-6
"""A combination of regions with less than this share of a region's variance is rounding."""

MOST_TERMS = 10
"""A constraint among more regions, such as a common reference, is no one region's fault."""

IN_A_SUM = (0.01, 1e-3)
"""The least share of a constraint that its region holds, and that a partner holds beside it."""

MOST_SUMMED_REGIONS = 2000
"""Beyond this, the search for sums would take longer than the tests."""

ROWS_A_SUMMED_REGION = 3
"""Rows, pooled over subjects, from which sums are found. Two are the least that will do."""

RARE_EVENTS = 0.15
"""A column whose value changes less often than for events at this rate is mostly constant.

In pairs of 600 rows, events at 3% gave a discovery in 60% of analyses, at 10% in 15%,
and at 20% in none.
"""

HEAVY_TAILS = 0.15
"""The excess kurtosis of an edge's statistic beyond which the smallest p-values fail.

Pairs of unrelated columns gave a discovery in 5% of analyses at 0.07, 20% at 0.26 and 60% at 1.8.
"""

LEAST_KURTOSIS = 10.0
"""A smaller excess kurtosis arises by chance in a short recording."""

MOST_RARE = 0.5
"""If a larger share of the regions are rare events, the rest have passed only by luck."""
