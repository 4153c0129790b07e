"""Thresholds of the STRINGS solver and estimators, of untangle and chord, and of the rival methods.

A "unit" is √(log d / n), for d columns and n rows.
"""

# The solver

# The default violation of the optimality conditions. The estimate then stands to about five digits.
TOLERANCE = 1e-6
# Under this penalty the covariance is taken to be in tiny units, and the tolerance shrinks with it.
SMALL_PENALTY = 0.01
# Past this variance inflation factor, going through the inverse of D would lose too many digits.
MAX_INFLATION = 1e3
# Errors this small, on the scale of correlations, are rounding: float32 inputs carry a tenth of it.
ROUNDING = 1e-6
# A column whose variance given the others is under this share of its own depends on them.
SINGULAR = 1e-8
# Any two rows correlate perfectly.
MIN_ROWS = 3

# The choice of penalty

# The violation for a fit to part of the rows: far below the sampling error of their covariance.
FOLD_TOLERANCE = 1e-4
# A grid ends at this many units, where a fifth of all pairs of 400 unrelated columns would pass.
LOWEST_PENALTY = 0.5
# It ends at no more than this share of its first penalty, so that it falls even in pure noise.
NARROWEST_GRID = 0.9
# A refit ends once a step promises under this share of what chance gains, which is edges / rows.
REFIT_GAIN = 0.05
# It ends after this many steps in any case: a graph too large for its rows fits ever more closely.
REFIT_STEPS = 20
# A search is past its best once it has this many times the edges of its best graph,
OVERSHOOT = 1.5
# and this many more, so that a few false edges at the start do not end it.
OVERSHOOT_EDGES = 20
# A search also ends once Θ uses more columns than this, where each fit takes seconds.
MOST_SEARCHED_NODES = 2000

# Untangle and chord

# The test is asymptotic, and each half gets only half of these rows.
CHORD_MIN_ROWS = 40
# The bound λ′ in units. The paper's is at the edge of feasibility with fewer rows than regions.
SLACK = 1.0
PAPER_SLACK = 0.5
# The paper's penalties, in units: from, to, and how many.
PAPER_GRID = 5, 0, 50
# Validation ends once its loss is this many times its least: it only climbs, and solves slow down.
VALIDATION_RISE = 1.25
# A refit inverts the covariance of its regions, so they may be at most this share of the rows.
MOST_REFITTED = 0.25
# Penalties for each factor of e on the way to a refit. It stops within 13% of where it must.
SELECTION_STEPS = 8
# The only feasible row at the smallest feasible λ′ is huge, so a raised λ′ stands this far above.
RAISED_BOUND = 1.2
# A row of larger ℓ₁ norm, for unit variances, inverts rounding errors, and counts as infeasible.
LARGEST_ROW = 1e5

# Rival estimators

# The default penalty in units: about the largest correlation that chance gives among all pairs.
RIVAL_PENALTY = 2
# Close enough that the ranking of edges does not depend on the solver.
RIVAL_TOLERANCE = 1e-5
# The largest partial correlation that the dual solver may leave at an entry that it calls zero.
NEGLIGIBLE_LINK = 1e-4
