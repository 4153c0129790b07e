"""Thresholds of the tests of dyads, and of the search for narrow lines."""

# Re-pairing. Two dyads can be swapped in one way only, which says nothing of how strangers vary.
FEWEST_REPAIRED_DYADS = 3
# Fewer runs than this are sessions more often than trials, and re-pairing costs one run's worth.
FEWEST_TRIALS = 5
# With fewer dyads their spread is too poorly known to speak of a population.
FEWEST_DYADS = 6
# Re-paired couples to compute: enough to know their variance to 15%, and several for each real one.
STRANGER_PAIRS = 90
STRANGERS_A_DYAD = 4
# More are computed, up to all, while they take no more multiplications than this.
CHEAP_PRODUCTS = 10_000_000
# Dyads' runs are matched by name if each dyad has this share of all the names, else by position.
COMMON_RUN_NAMES = 0.5

# A frequency follows the task if a role's mean has this many times the power that noise gives it,
# which chance does once in 400.
TASK_POWER = 6.0
# How much harder than the response's own power such a frequency is damped. What people's responses
# differ by adds up over frequencies, where noise cancels.
TASK_DAMPING = 2.0
# Neighbouring frequencies whose power stands for the noise there.
NOISE_NEIGHBOURS = 31

# Clearing. Under this many independent rows a channel, a role's people share one regression.
ROWS_A_CHANNEL = 5
# The share of the independent rows that the regression may use up.
CLEARED_SHARE = 0.5
# An average reference or ICA leaves directions that hold only rounding: under this share of the
# mean variance, or this many times under the next direction.
EMPTY_VARIANCE = 1e-6
EMPTY_GAP = 30.0
# The latter are kept after all if an edge then passes at this family-wise rate, which is also the
# most that the choice can add to the error rate.
FAINT_EVIDENCE = 0.001

# Moderated variances. The prior weight, for each factor e in variance, that an edge is unlike the
# rest. More would cost power; less would miss couplings that differ between dyads.
UNLIKE_AMONG_DYADS = 0.1
# The same among strangers, where it can be less: what a task adds is of low rank, so it cannot be
# large in the real pairs without showing in the others.
UNLIKE_AMONG_STRANGERS = 0.003
# A ratio of observed to expected variance that chance often gives. It is past the upper quartile,
# so capping ratios here does not change what is learnt of the family.
ORDINARY_RATIO = 1.5
# The edges that it takes to learn a family's typical variance. Fewer are each judged by their own.
EDGES_TO_LEARN = 15
# The typical variance is never trusted beyond this many degrees of freedom.
MOST_PRIOR_DOF = 1000.0

# Bands. A run under this many rows has no spectrum to speak of.
SHORTEST_RUN = 8
# A frequency's level is the median of this many. Whitening never lifts a notch beyond it.
NEIGHBOURING_FREQUENCIES = 21
# A filter has emptied a frequency whose level is under this share of that quantile of the band's,
# or which keeps less than this share of its power when the run's ends are tapered.
EMPTIED_POWER = 1e-3
STRONGEST_FREQUENCIES = 0.97
LEAST_TAPERED_SHARE = 0.2
# A frequency with this share of the greatest power always stays. In a short block of a slow signal
# the few such frequencies are all there is, and a median passes over them.
STRONG_POWER = 0.01
# Robust standard deviations beyond which a loud moment is scaled down.
LOUD_DEVIATIONS = 2.5
# An envelope is tested up to this share of its band's width. Faster changes are mostly the beating
# of the band's own frequencies.
ENVELOPE_SHARE = 0.5
# This share of the mean power is added before the logarithm, which would make a spike of each
# moment at which the amplitude passes close to zero.
ENVELOPE_FLOOR = 0.02

# Narrow lines. They are sought and removed in stretches this long, over which mains hardly drift.
STRETCH_SECONDS = 8.0
STRETCH_ROWS = 1024
# With fewer cycles than this in a stretch, a line cannot be told from a rhythm. In 8 s that leaves
# alone all under 5.6 Hz: block designs, films, breathing and heartbeats.
CYCLES_A_STRETCH = 45
# Above this many Hz the brain's rhythms are broad, so a line shows in short epochs too.
FASTEST_NARROW_RHYTHM = 15.0
CYCLES_A_SHORT_STRETCH = 24
# Without a sampling rate, the cycles that a line must have in all, as mains do in 20 s and no
# design does.
FEWEST_LINE_CYCLES = 1000
# A peak is compared with the frequencies this many steps away: outside a Hann window's main lobe,
# and so close that a rhythm covers them too.
NEAREST_NEIGHBOUR = 2
FARTHEST_NEIGHBOUR = 4
# A loud line has this many times the power of its higher side in each person, by this many robust
# standard deviations, in all but this share of the stretches. No rhythm is so sharp and steady.
LINE_RATIO = 2.0
LINE_DEVIATIONS = 3.0
WEAK_STRETCHES = 0.2
# In a group, the share of people who must carry a loud line. Two always must.
LINE_CARRIERS = 0.5
# A faint line is coherent between people with this z-score, which chance does not reach, and this
# many times more so than its higher side. Fainter ones are too weak to make an edge.
LINE_COHERENCE = 5.5
LINE_COHERENCE_RATIO = 10.0
# Stretches that are compared with each other. More would find little more, at a quadratic cost.
STRETCHES_A_BLOCK = 30
# The rows and channels that are searched, spread evenly. A line that matters shows in far fewer.
MOST_SEARCHED_ROWS = 60_000
MOST_SEARCHED_CHANNELS = 64
# A line's amplitude and phase follow a polynomial of this degree, plus one for each stretch of
# this many seconds or rows. That covers a drift of 0.05 Hz.
LEAST_DRIFT_DEGREE = 2
SECONDS_A_DEGREE = 2.5
ROWS_A_DEGREE = 320

# Skew. A channel that is never negative gets normal scores if, between these quantiles, its upper
# tail is this many times as long as its lower. An exponential variable's is 3.6 times as long.
SKEW_QUANTILES = (0.05, 0.5, 0.95)
SKEWED_TAIL = 4.0

# Scans. Each lag's graph is kept, and more would be too many to read.
MOST_LAGS = 501
# A span of seconds is scanned in this many steps a cycle of the signal's highest frequency. Finer
# steps would repeat the same test, and only make the adjustment harsher.
LAGS_A_CYCLE = 4
# The level of the intervals that hold exactly after a search. Higher levels are cautious.
SEARCH_INTERVAL = 0.95
# The most rows in the table of each dyad's values, which a spreadsheet can still open.
MOST_DYAD_VALUES = 500_000
# Rows closer than this many seconds are not fMRI or, as a rule, fNIRS: events get no delay.
FASTEST_HAEMODYNAMIC_TR = 0.05
