"""Means of a group in which half of the subjects have their sign flipped.

Flipping half of the subjects cancels what they share and leaves their own activity as it was.
Where nothing is shared, a flipped mean has exactly the distribution of the plain one, however the
subjects differ.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from intersubject.arrays import Floats
from intersubject.moments.group import gram
from intersubject.parallel import parallel_map
from intersubject.thresholds.conditional import MOST_FLIPS


class FlippedMeans:
    """The sums Σᵢ sᵢ Xᵢ / √N for balanced signs s.

    Attributes:
        first_rows: The first such sum.
        grams: The Gram matrix of each.
        share: The sampling variance of the average of `grams`, relative to that of one. Two of
            them correlate by (s·s′ / N)².
    """

    def __init__(self, subjects: Sequence[Floats]) -> None:
        signs = balanced_flips(len(subjects)) / np.sqrt(len(subjects))
        sums = np.tensordot(signs.astype(subjects[0].dtype), np.array(subjects), 1)
        self.first_rows = sums[0].astype(float)
        self.grams = parallel_map(gram, sums)
        self.share = float(np.mean((signs @ signs.T) ** 2))


def balanced_flips(n_subjects: int) -> Floats:
    """Return rows of ±1 with as many of each as can be: all such rows, or a fixed sample."""
    half = n_subjects // 2
    if comb(n_subjects, half) // (2 - n_subjects % 2) > MOST_FLIPS:
        alternating = np.tile(np.arange(n_subjects) % 2 * 2.0 - 1, (MOST_FLIPS, 1))
        return np.random.default_rng(0).permuted(alternating, axis=1)
    chosen = [c for c in combinations(range(n_subjects), half) if n_subjects % 2 or 0 in c]
    flips = np.ones((len(chosen), n_subjects))
    np.put_along_axis(flips, np.array(chosen), -1, axis=1)
    return flips
