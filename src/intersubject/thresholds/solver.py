"""Thresholds of the STRINGS solver, its estimators, untangle and chord, and the rival methods."""

# Past this variance inflation factor, going through the inverse of D would lose too many digits.
MAX_INFLATION = 1e3
# The default violation of the optimality conditions. The estimate then stands to about five digits.
TOLERANCE = 1e-6
# Under this penalty the covariance is taken to be in tiny units, and the tolerance shrinks with it.
SMALL_PENALTY = 0.01
