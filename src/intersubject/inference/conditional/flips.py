"""A group's Gram matrices: of the mean subject, and of means with half the signs flipped.

Flipping half of the subjects cancels what they share and leaves their own activity as it was.
Where nothing is shared, a flipped mean has exactly the distribution of the plain one, however the
subjects differ.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from intersubject.arrays import Floats

MOST_FLIPS = 16


class Grams:
    """Gram matrices on one scale: all are equal in expectation if subjects share nothing.

    Attributes:
        mean_rows: The subjects' sum, over the root of their number.
        mean: Its Gram matrix.
        flip_rows: The first flipped sum.
        own: Each subject's.
        noise: That of the subjects' differences from their mean, which hold nothing shared.
        flips: Those of the flipped sums.
        noise_share: The sampling variance of `noise`, relative to that of `mean`.
        flips_share: The same for the average of `flips`.
    """

    def __init__(self, subjects: Sequence[Floats]) -> None:
        n_subjects = len(subjects)
        self.own = np.array([subject.T @ subject for subject in subjects])
        signs = np.vstack([np.ones(n_subjects), balanced_flips(n_subjects)]) / np.sqrt(n_subjects)
        sums = np.tensordot(signs.astype(self.own.dtype), np.array(subjects), 1)
        self.mean_rows = sums[0].astype(float)
        self.flip_rows = sums[1].astype(float)
        self.mean, *self.flips = ((part.T @ part).astype(float) for part in sums)
        self.noise = (self.own.sum(axis=0, dtype=float) - self.mean) / (n_subjects - 1)
        self.noise_share = 1 / (n_subjects - 1)
        self.flips_share = float(np.mean((signs[1:] @ signs[1:].T) ** 2))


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
