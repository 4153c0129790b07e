"""Regions that a few of a group lack, so completed that the group's tests rest on the others.

Zeros would blur what the region is conditioned on, and a prediction from the subject's own regions
would carry their signals into it. With μ the mean subject and Ω the precision within subjects, the
regions L that subject i lacks get their expectation given the others O, as in the EM algorithm:

    x_L = μ_L − Ω_LL⁻¹ Ω_LO (x_O − μ_O).

The mean then holds the whole signal. With M = Σᵢ Ω_LL⁻¹, its noise has M / N more covariance than a
subject's, and the deviations from it have M / N less. So these are stretched by I + Ω M / N, after
which the two agree again wherever nothing is shared.
"""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.spectrum import total


def complete_regions(rows: Sequence[Floats], present: Flags) -> None:
    """Fill whitened subjects' empty columns in place, given subject × region flags of the rest."""
    precision = _precision(rows, present)
    counts = present.sum(axis=0)
    lacking = [
        (own, gaps, np.linalg.inv(precision[np.ix_(gaps, gaps)]))
        for own, gaps in zip(rows, ~present, strict=True)
        if gaps.any()
    ]
    mean = total(rows) / counts
    for _ in range(limits.COMPLETING_PASSES):
        for own, gaps, unexplained in lacking:
            own[:, gaps] -= (own - mean) @ precision[:, gaps] @ unexplained
        mean = total(rows) / len(rows)

    lost = np.zeros_like(precision)
    for _, gaps, unexplained in lacking:
        lost[np.ix_(gaps, gaps)] += unexplained
    partial = counts < len(rows)
    stretch = precision[:, partial] @ lost[np.ix_(partial, partial)] / counts[partial]
    for own in rows:
        own[:, partial] += (own - mean) @ stretch.astype(own.dtype)
        # Back to a subject's own precision, so that estimates are those of a smaller group.
        own[:, partial] *= np.sqrt(counts[partial] / len(rows))


def _precision(rows: Sequence[Floats], present: Flags) -> Floats:
    """Invert the covariance of each two regions in those who have both, shrunk if rows are few."""
    both = present.T.astype(float) @ present
    covariance = total([own.T @ own for own in rows]) / both
    variances, axes = np.linalg.eigh(covariance / covariance.diagonal().mean())
    ridge = limits.LEAST_RIDGE + (len(variances) / sum(map(len, rows))) ** 2
    return axes / (variances.clip(0) + ridge) @ axes.T
