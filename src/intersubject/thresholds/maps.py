"""Thresholds of reading images, brain maps, whole-brain analysis and functional alignment."""

MIN_COMMON_LABELS = 0.8
"""The share of labels that two subjects' images of one atlas have in common, at least.

A few small regions vanish in some people. Files that agree less are different atlases.
"""

POOLING = 0.5
"""How far each subject's component maps are drawn towards the group's mean map.

Brains in a standard space roughly correspond, and a short recording leaves a subject's own maps
noisy. Where voxels do not correspond, the mean map is near zero and changes little.
"""

ALIGNMENT_CHANGE = 0.001
"""Alignment stops once less than this share of the shared response's variance is new in a round.

Weak signal needs the rounds up to here. Later ones do not help to match held-out segments.
"""

MOST_ALIGNMENT_ROUNDS = 30
"""Rounds of alignment at most. Weak signal in voxels that do not correspond takes about ten."""

COMPONENTS = 20
"""Components to align by default, in all parcels together. Five minutes of rows can test 20."""

FITTED_SHARE = 0.5
"""The share of the runs, or of a single run's rows, on which alignment is fitted by default."""

GAP_SECONDS = 20.0
"""Time left out after the rows on which alignment is fitted: one haemodynamic response."""

GAP_ROWS = 20
"""The same where the time between rows is not known, for a TR down to one second."""

ROWS_A_COMPONENT = 2
"""Alignment needs at least this many rows for each component, or it fits any data exactly."""

MOST_POINTS_TESTED = 1000
"""Voxels or vertices up to which every pair is tested. More get an ISC map and clusters.

Even an hour of recording has no more independent rows than this, and neighbours are collinear.
"""

MOST_PATCHES = 3000
"""The small patches from which a whole brain's clusters are built: cubes of about 9 mm.

That is near the smoothness of fMRI, and leaves dozens of patches to each cluster.
"""

SMALLEST_ISLAND = 0.005
"""A part of the mask that touches no other and holds less than this share joins no cluster."""

PEAKS_A_CLUSTER = 8
"""Peaks listed for each cluster of significant voxels. A film's clusters span several areas."""

PEAK_DISTANCE = 16.0
"""Millimetres between listed peaks, at least: twice a usual smoothing kernel."""

PATTERN_VOXELS = 5
"""The fewest voxels of a region over which patterns are correlated. With three, r is often ±1."""

SEED_RADIUS = 6.0
"""The radius in mm of a seed that is given as a position."""

PATTERN_FLIPS = 1000
"""Sign flips for the test of patterns. They give its max statistic, and check its fitted tail."""

PATCH_GROWTH = 1.15
"""Patches widen by this factor until there are few enough: a small step, so as not to overshoot."""
