"""Thresholds of the conditional test of edges."""

# Choosing what to condition on.

SCREEN_FDR = 0.2
"""Looser than any rate that is reported: a spare node costs little, and a missed one misleads."""

SMALLEST_SCREENED_Z = 2.0
"""An edge with a smaller |z| is not followed up, however many others pass."""

CLOSE_TO_BEST = 0.6
"""An edge under this share of the best new |z| waits a round, in case it only echoes that one."""

STEPWISE_ROUNDS = 8
"""Rounds that may drop nodes. The set has nearly always settled, or begun to cycle, by then."""

CLOSING_ROUNDS = 3
"""Rounds that only add nodes, so that every edge that passes is tested given all the others."""

CONTRAST_ROUNDS = 4
"""Rounds in which a contrast adds the nodes of edges that differ."""

RESIDUAL_DEPENDENCE_ERRORS = 3.0
"""Standard errors by which z² between inactive nodes must exceed 1 to reject a sparse set."""

ROWS_TO_SPARE = 3
"""Rows a node at which conditioning on every node costs less than a third of the rows."""

SHORT_SEARCH_NODES = 50
"""With rows to spare, the search stops at this many nodes or a third of all, whichever is more."""

GROWTH = 1.4
"""The step of the STRINGS penalty, and of the number of components: about two a doubling."""

WIDEST = 2.0
"""The largest factor on standard errors. Past it, most of z is dependence that was missed."""

ACTIVE_SHARE, COMPONENT_SHARE, DENSE_SHARE = 1 / 3, 1 / 8, 0.6
"""Shares of the rows for active regions, for a side's components, and for all of a dense set.
Each variable costs a degree of freedom, so these bound the loss of power."""

CONTRAST_SHARES = 1 / 4, 1 / 8, 1 / 2
"""The same for a contrast, of the shorter condition's rows, leaving room for edges that differ."""

# Directions without variance.

NO_VARIANCE = 1e-6
"""A share of the mean variance that single precision cannot tell from zero."""

EMPTIED_GAP, MOST_EMPTIED, DIFFUSE_LOADING = 10, 5, 0.1
"""Global-signal regression leaves a few directions this many times under the next one. Each is
spread over the regions, with no squared loading above the last figure."""

SPANNED = 1e-5
"""A node with a smaller share of its variance left is in the span of the conditioning set."""

IDENTIFIED = 0.85
"""A spanned node with less of itself in the basis is a combination of a few other nodes."""

# Variances.

MOST_FLIPS = 16
"""Sign flips on which the bias of inverting is measured. They add 1/16 to the variance at most."""

MOST_BINS, ROWS_A_BIN, BINS_A_ROOT = 100, 8, 1.3
"""A variance profile has at most this many bins, of at least this many rows, and at most this
many for each root of the rows. Finer profiles would be mostly noise."""

BURST_LAGS = 20
"""Whitening spreads a burst over about this many rows on either side."""

LEAST_OWN_FACTOR = 0.85
"""An edge's own profile may lower its variance this far under the average edge's, no further."""

LEAST_FREE_SHARE = 1e-3
"""The share of a row that is taken to be left to the residuals, so that it can be divided by."""

LEAST_UNBIASING = 0.1
"""A floor on 1 − 2 / ν, which makes an inverse variance unbiased, for when ν is near 2."""

# Families too large to store.

SCAN_MARGIN = 0.97
"""The scan's partial correlations omit third-order terms, so its threshold is lowered by this."""

CUTOFF_MARGIN = 0.75
"""If discoveries come this close to the storage cut-off, some might lie beyond it."""

# Parts of a recording.

FEWEST_SCENE_ROWS = 40
"""Independent rows of a scene or condition. With fewer, conditioning leaves no power."""

MOST_COMPARED_SCENES = 3
"""Up to this many scenes, each two are contrasted. Each contrast costs a whole analysis."""

HAEMODYNAMIC_DELAY = 4.0
"""Seconds by which BOLD follows an event, where the user states no other delay."""
