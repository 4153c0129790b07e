"""Weights for the frequencies at which subjects share a signal.

Whitening gives every frequency the same weight, so at a short TR most rows would be noise alone.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.spectrum import row_energy, total


def agreement(coefficients: Sequence[Floats]) -> Floats:
    """Return a(f) = ‖Σᵢ cᵢ(f)‖² / Σᵢ ‖cᵢ(f)‖² − 1, by segment and frequency.

    That estimates N − 1 times the share of a subject's power that all N have in common.
    """
    own = total([row_energy(subject) for subject in coefficients])
    return row_energy(total(coefficients)) / (own + 1e-300) - 1


def frequency_weights(frequencies: Floats, agreements: Floats) -> Floats:
    """Return a weight for each row's power: all 1, unless the shared signal is clearly uneven.

    The weight is ∝ √(a / (1 + a)), the root of a Wiener gain, for the smoothed `agreement` a.
    The curve is smooth, one for all edges, and made from the mean over all regions, so it owes
    almost nothing to the noise in any one edge.
    """
    order = np.argsort(frequencies, kind="stable")
    values = agreements[order]
    weights = np.ones(len(values))
    if len(values) < limits.FEWEST_ROWS_A_BAND * limits.WEIGHT_BANDS:
        return weights
    bands = np.array_split(values, limits.WEIGHT_BANDS)
    top = int(np.argmax([band.mean() for band in bands]))
    best, rest = bands[top], np.concatenate(bands[:top] + bands[top + 1 :])
    spread = max(best.std(), rest.std()) * np.sqrt(1 / len(best) + 1 / len(rest))
    if best.mean() - limits.UNEVEN_RATIO * max(rest.mean(), 0) <= limits.UNEVEN_EVIDENCE * spread:
        return weights
    shared = ndimage.gaussian_filter1d(values, len(values) * limits.WEIGHT_SMOOTHING).clip(0)
    share = shared / (1 + shared)
    # The root, as rows without signal still help to estimate the regression on other regions.
    weights[order] = np.sqrt((share / share.max()).clip(limits.LEAST_WEIGHT_SHARE))
    return weights / weights.mean()
