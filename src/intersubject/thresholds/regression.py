"""Thresholds of the second level: models of subjects and of pairs."""

COLLINEAR = 1e-9
"""A column with less than this share of its square apart from the others is a combination of them.
The same share marks a person or cluster whom the model fits exactly."""

REML_STEPS = 12
"""Steps towards the ratio of the two variances. Each gains about a digit."""

TYPICAL_SUBJECT_VARIANCE = 0.25
"""Subjects' variance over pairs', at which leverages and degrees of freedom are worked out once for
all tests. Films give 0 to 1, and neither quantity changes much over that range."""

LEAST_VARIANCE_SEEN = 0.9
"""A person who alone makes up a category leaves no residual, so a sandwich misses their noise. A
term is not tested if it would see less than this share of its variance."""

EXCESS_IN_TESTS = 2.0
"""People may differ in whom they resemble, which adds variance. A test counts what lies beyond this
many standard deviations of chance; counting all of it would halve the test's error rate."""

SHARED_PAIR_NOISE = 0.1
"""How far the squared residuals of one person's pairs rise and fall together. It lowers the
degrees of freedom of a term that rests on a few people's pairs, as with a skewed covariate."""

MATCHED_LEVEL = 0.05
"""The two-sided level at which Student's t is matched to a robust statistic's exact distribution.
It is the level of the usual intervals, and smaller p-values err towards caution."""

NOISE_PRIOR_TESTS = 3
"""A subject's noise is pooled over the tests, as if they had been average in this many more. One
region alone says too little about it."""

FEWEST_PEOPLE = 6
"""With fewer, the spread between people rests on under five degrees of freedom."""

FEWEST_CLUSTERS = 6
"""The same, for families or sites."""

FEWEST_FOR_PAIRS = 10
"""People or clusters that a term of pairs needs. With 8, 13% of null analyses had a discovery."""

FEWEST_RESIDUALS = 4
"""Degrees of freedom that the model must leave, as two groups of three do."""

OWN_RESPONSES = 3.0
"""The z of being in the same group, above which two groups are taken to respond differently."""

FEWEST_PERMUTATIONS = 200
"""With fewer, a family-wise p-value near 0.05 would be uncertain by a third."""

EDGE_GROUP_SIZE = 12
"""The group whose conditional edges `regress` models. Those of a far larger group are mostly each
brain's own connections, and say little about the response to the stimulus. A small study models
half its own size: the covariance of a group as large as itself can be singular or indefinite."""
