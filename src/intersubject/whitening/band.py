"""Weights for the frequencies at which subjects share a signal.

Whitening gives every frequency the same weight, so at a short TR most rows would be noise alone.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Floats
from intersubject.whitening.spectrum import row_energy, total

# Weights depart from 1 only on evidence this strong, which unrelated subjects do not give.
_EVIDENCE = 6.0
_BANDS = 8
_LEAST_SHARE = 0.02


def agreement(coefficients: Sequence[Floats]) -> Floats:
    """Return, by segment and frequency, the mean subject's power over what noise gives, less 1."""
    own = total([row_energy(subject) for subject in coefficients])
    return row_energy(total(coefficients)) / (own + 1e-300) - 1


def frequency_weights(frequencies: Floats, agreements: Floats) -> Floats:
    """Return a weight for each row's power: all 1, unless the shared signal is clearly uneven.

    The curve is smooth, one for all edges, and made from the mean over all regions, so it owes
    almost nothing to the noise in any one edge.
    """
    order = np.argsort(frequencies, kind="stable")
    values = agreements[order]
    weights = np.ones(len(values))
    if len(values) < 12 * _BANDS:
        return weights
    bands = np.array_split(values, _BANDS)
    top = int(np.argmax([band.mean() for band in bands]))
    best, rest = bands[top], np.concatenate(bands[:top] + bands[top + 1 :])
    spread = max(best.std(), rest.std()) * np.sqrt(1 / len(best) + 1 / len(rest))
    if best.mean() - 1.5 * max(rest.mean(), 0) <= _EVIDENCE * spread:
        return weights
    shared = ndimage.gaussian_filter1d(values, len(values) / 40).clip(0)
    share = shared / (1 + shared)
    # The root, as rows without signal still help to estimate the regression on other regions.
    weights[order] = np.sqrt((share / share.max()).clip(_LEAST_SHARE))
    return weights / weights.mean()
