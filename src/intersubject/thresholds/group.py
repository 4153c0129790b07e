"""Thresholds of the tests of coupling and of the population."""

# Coupling.

MOST_BANDS, ROWS_A_BAND = 12, 24
"""The noise's covariance is kept in at most this many bands, of at least this many rows."""

MOST_BINS, ROWS_A_BIN = 40, 10
"""The same for the residuals' spectra, which must resolve a signal that is slow."""

FEWEST_BIN_ROWS = 5
"""Where the power is concentrated, a band or a bin may be as narrow as this."""

SIGNAL_EXPONENT = 2
"""Band weights are the root of the shared share of power, so this gives that share itself."""

FIT_ROUNDS, FIT_TOLERANCE = 30, 0.003
"""The signal variances are fitted until no region's precision is off by more than this share.
That is a tenth of its sampling error in an hour's recording."""

MOST_FOR_FIT_ERROR, MOST_ABSORBED = 64, 0.5
"""Up to this many regions, the variance allows for the fit of those, by up to this share. Among
more the share is a percent or two, and finding it takes the fourth power of their number."""

REFERENCED_PRECISION = 1.3
"""A common signal counts as removed if 1ᵀC_r⁻¹1 / p is above this. Uncorrelated regions give 1, raw
fMRI 0.1 to 0.3, and an average reference or global-signal regression of the regions hundreds."""

FEWEST_REFERENCED = 5
"""With fewer regions, giving up the common signal would leave too little to test. From twice
as many, a second direction is given up too."""

SURELY_REFERENCED = 20.0
"""Above this, fewer regions than that have no test of coupling at all."""

COMMON_VARIANCE = 100.0
"""The variance, in regions' own, of the common signal that is added to hide a removed one."""

ECHO_SOURCE_Z = 5.0
"""A coupling's echo is a fifth of it or so. From this |z|, the echo could be mistaken for one."""

MOST_ECHO_SOURCES = 1000
"""At most this many of the strongest are, since their system is solved densely."""

ECHO_RIDGE = 1e-6
"""Keeps that system solvable when there are more clear pairs than free dimensions."""

LARGEST_LOADINGS = 2.0
"""The largest product of two regions' departures from the mean loading on the global signal."""

NEGLIGIBLE_REMAINDER = 0.5
"""If even that adds under this many standard errors to a pair, it is not looked for."""

USUAL_REMAINDER = 0.5
"""Loadings seldom reach their bound, so a pair is strong if it stands above this share of it."""

FACTOR_EVIDENCE, FACTOR_ROUNDS = 1.95, 10
"""The leading eigenvalue of z, over √p, from which it is removed, and the rounds of its fit."""

WEIGHTED_FROM = 1000
"""From this many pairs, couplings are so sparse that it pays to look harder at likely ones."""

EVEN_WEIGHT, LARGEST_WEIGHT = 0.25, 20.0
"""No pair has less or more than this multiple of an even share of the false discovery rate."""

# The population.

ENOUGH_FOR_POPULATION = 8
"""From this many people, tests are about their population unless the user says otherwise."""

FEWEST_FOR_POPULATION = 6
"""With fewer, the spread between people is too uncertain for any test of it."""

MOST_TURNS, ROWS_A_TURN = 4, 300
"""The rows are dealt into two halves in up to this many turns, of at least this many rows. The
halves then cover like material, and hardly any of their rows are neighbours."""

SPREADS = (0, 0.1, 0.25, 0.5, 1, 1.7, 3, 5, 9, 16, 32, 80, 300)
"""The values that an edge's variance between people can take, in units of its sampling noise."""

MOST_NOISE = 2.5
"""The most that K / V can be on average, as a jackknife counts products of noise twice."""

OUTLYING_NOISE = 5.0
"""Standard deviations by which a test's sampling noise may exceed what the family suggests."""

STRONG_Z = 3.0
"""People differ more in strong edges, so those above this |z| learn from each other."""

LARGE_SPREADS, LARGE_SHARE = slice(5, None), 0.03
"""At least this share of tests is taken to have one of these spreads. Otherwise a few pairs in
which people differ greatly would be lost among thousands in which they do not."""

PRIOR_TESTS, PRIOR_SHARE = 2.0, 0.1
"""Imagined tests without any spread, as a number and as a share of the real ones. They keep chance,
and small departures from χ², from passing for spread."""

EM_ROUNDS = 200
"""Rounds of expectation-maximisation for that distribution, which works on a histogram."""
