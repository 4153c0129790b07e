"""When regions are merged into clusters, and into how many."""

ROWS_A_REGION = 3
"""With fewer independent rows a region, a test cannot afford to condition on all other regions."""

ROWS_A_CLUSTER = 5
"""Short recordings gave the most findings with one cluster for every four to six rows."""

MOST_CLUSTERS = 50
"""Long recordings gave the most findings with 40 to 80 clusters."""

FEWEST_CLUSTERS = 4
"""With fewer, there is next to nothing to condition on."""

COLLINEAR_VARIANCE = 0.05
"""Regions are too collinear if their correlation matrix has its median eigenvalue under this.

Atlases of 200 to 300 parcels have 0.2 to 0.4, and smoothed voxels 0.005.
"""

COLLINEAR_SHARE = 0.9
"""Collinear regions get one cluster for each component that this share of their variance needs."""

FEWEST_COLLINEAR_CLUSTERS = 10
"""One strong common signal can hold nearly all the variance, however much lies beneath it."""

SMALLEST_ISLAND = 0.25
"""An island in a mask gets a cluster of its own if it has this share of a cluster's mean size."""

VANISHED_SUM = 0.01
"""The regions' sum counts as removed if it has under this share of the sum of their variances.

Uncorrelated regions give 1. An average reference gives 0, up to the rounding of a saved file.
"""

POOLED_ROWS = 4000
"""Correlations from this many rows, spread over all subjects, are good to about 0.02."""

PROBED_REGIONS = 500
"""Collinearity is judged on at most this many regions, which `POOLED_ROWS` far outnumber."""
