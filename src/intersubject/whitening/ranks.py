"""Normal scores for signals such as motion energy, which are never negative and come in bursts.

A few bursts would otherwise decide every correlation. A monotone change of one channel leaves
conditional independence as it is.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from intersubject.arrays import Flags, Floats
from intersubject.thresholds.dyads import SKEW_QUANTILES, SKEWED_TAIL


def skewed_channels(people: Sequence[Floats]) -> Flags:
    """Return the channels that are never negative, and have a long upper tail in most people."""
    skewed = np.ones(people[0].shape[1], bool)
    for values in people:
        skewed &= np.fmin.reduce(values, axis=0) >= 0
        if not skewed.any():
            return skewed
    votes = []
    for values in people:
        present = values[:, skewed][~np.isnan(values).all(axis=1)]
        low, middle, high = np.quantile(present, SKEW_QUANTILES, axis=0)
        votes.append(high - middle > SKEWED_TAIL * (middle - low))
    skewed[skewed] = np.mean(votes, axis=0) > 0.5
    return skewed


def with_normal_scores(values: Floats, channels: Flags) -> Floats:
    """Replace some channels by the normal quantiles of their ranks. Ties share a rank."""
    if not channels.any():
        return values
    result, present = values.copy(), ~np.isnan(values[:, 0])
    for channel in np.flatnonzero(channels):
        _, places, counts = np.unique(
            values[present, channel], return_inverse=True, return_counts=True
        )
        result[present, channel] = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())[
            places
        ]
    return result
