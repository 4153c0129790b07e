"""Principal axes of standardised regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.spectrum import total


class Axes(NamedTuple):
    """Principal axes, strongest first.

    Attributes:
        variances: Along every axis, scaled so that a region's is 1.
        directions: Region × axis, orthonormal. With more regions than rows, the leading axes only.
        n_strong: How many axes stand above what uncorrelated regions would give.
    """

    variances: Floats
    directions: Floats
    n_strong: int


def principal_axes(subjects: Sequence[Floats], gram: Floats | None = None) -> Axes:
    """Return the axes of one subject, or of several pooled, whose `gram` may be at hand."""
    n_rows, n_regions = sum(map(len, subjects)), subjects[0].shape[1]
    if n_rows >= n_regions:
        gram = total([subject.T @ subject for subject in subjects]) if gram is None else gram
        variances, directions = _descending(gram)
    else:
        rows = np.concatenate(subjects)
        variances, scores = _descending(rows @ rows.T)
        leading = min(n_rows // 2, np.count_nonzero(variances > limits.SAME * variances[0]))
        scores = scores[:, :leading] / np.sqrt(variances[:leading])
        directions = (rows.T @ scores.astype(rows.dtype)).astype(float)
    variances *= n_regions / variances.sum()
    # Among p uncorrelated regions, variances reach (1 + √(p / n))² (Marchenko–Pastur law).
    noise_edge = (1 + np.sqrt(n_regions / n_rows)) ** 2
    over_noise, over_region = limits.STRONG_AXIS
    n_strong = np.count_nonzero(variances > max(over_noise * noise_edge, over_region))
    return Axes(variances, directions, min(int(n_strong), directions.shape[1]))


def _descending(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram.astype(float))
    return values[::-1].clip(0), vectors[:, ::-1]
