"""Normal scores for signals such as motion energy, which are never negative and come in bursts.

A few bursts would otherwise decide every correlation. A monotone change of one channel leaves
conditional independence as it is.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from intersubject.arrays import Floats
from intersubject.study.study import Study
from intersubject.thresholds.dyads import SKEW_QUANTILES, SKEWED_TAIL
from intersubject.wording import first_few

Channel = tuple[int, str]
"""A role and a region's name."""


def skewed_channels(dyads: Sequence[Study]) -> set[Channel]:
    """Return the channels that, in most dyads, are never negative and have a long upper tail."""
    votes = Counter(channel for study in dyads for channel in _skewed(study))
    return {channel for channel, count in votes.items() if 2 * count > len(dyads)}


def with_normal_scores(study: Study, channels: Collection[Channel]) -> Study:
    """Replace some channels by the normal quantiles of their ranks. Ties share a rank."""
    if not channels:
        return study
    data = [values.copy() for values in study.data]
    for role, (values, names) in enumerate(zip(data, study.regions, strict=True)):
        for column in (
            own for own, name in zip(values.T, names, strict=True) if (role, name) in channels
        ):
            present = ~np.isnan(column)
            column[present] = _normal_scores(column[present])
    ranked = first_few(sorted({name for _, name in channels}))
    step = f"Strongly skewed channels were replaced by the normal scores of their ranks ({ranked})."
    return replace(study, data=tuple(data), steps=(*study.steps, step))


def _skewed(study: Study) -> Iterator[Channel]:
    for role, (values, names) in enumerate(zip(study.data, study.regions, strict=True)):
        # A few rows rule out most channels.
        columns = np.flatnonzero(~(values[:: len(values) // 50 + 1] < 0).any(axis=0))
        columns = columns[np.fmin.reduce(values[:, columns], axis=0) >= 0]
        if columns.size:
            low, middle, high = np.nanquantile(values[:, columns], SKEW_QUANTILES, axis=0)
            yield from (
                (role, names[i]) for i in columns[high - middle > SKEWED_TAIL * (middle - low)]
            )


def _normal_scores(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((counts.cumsum() - counts / 2) / len(values))[places]
