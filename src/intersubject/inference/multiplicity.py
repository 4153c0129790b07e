"""P-values, and their adjustment for a family of which only the smallest p-values may be at hand.

SciPy's adjustment needs the whole family and refuses NaN.
"""

import numpy as np
from scipy import special

from intersubject.arrays import Floats


def two_sided(zscore: Floats) -> Floats:
    """Return two-sided p-values."""
    return 2 * special.ndtr(-np.abs(zscore))


def benjamini_hochberg(pvalues: Floats, n_tests: int) -> Floats:
    """Return q-values for the smallest `pvalues` of `n_tests` tests. NaN stays NaN."""
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    scaled = pvalues[order] * n_tests / np.arange(1, order.size + 1)
    adjusted = np.full(pvalues.shape, np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1.0)


def holm(pvalues: Floats, n_tests: int) -> Floats:
    """Return family-wise p-values for the smallest `pvalues` of `n_tests` tests."""
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    adjusted = np.full(pvalues.shape, np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * (n_tests - np.arange(order.size)))
    return np.minimum(adjusted, 1.0)


def null_share(pvalues: Floats, weights: Floats) -> float:
    """Estimate the weighted share of true nulls, from the p-values above a half.

    Dividing the weights by it spends the whole false discovery rate, of which Benjamini and
    Hochberg's method uses only that share (Storey, Taylor and Siegmund, 2004).
    """
    defined = np.isfinite(pvalues)
    large = weights.max(initial=1) + weights[pvalues > 0.5].sum()
    return float(min(2 * large / max(weights[defined].sum(), 1), 1))
