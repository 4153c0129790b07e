"""Regions that add nothing: copies or sums of others, and those that whitening has emptied."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from intersubject.arrays import Flags, Floats
from intersubject.whitening.spectrum import total

_SAME = 1e-6
_MOST_TERMS = 10
_MOST_REGIONS = 2000


def redundant_regions(subjects: Sequence[Floats]) -> Flags:
    """Return the columns to leave out, because they add nothing in any of these subjects.

    Sums are found only with rows to spare. What all regions lose together, as to an average
    reference or to ICA, is no one region's fault and is left to the tests.
    """
    redundant = _copies(subjects)
    kept = np.flatnonzero(~redundant)
    n_rows = min(len(subjects[0]), 3 * len(kept))
    if not 0 < len(kept) <= min(_MOST_REGIONS, n_rows * len(subjects) // 2):
        return redundant
    step = len(subjects[0]) // n_rows
    gram = total([(rows := subject[::step, kept]).T @ rows for subject in subjects]).astype(float)
    variances, vectors = np.linalg.eigh(gram)
    empty = vectors[:, variances < _SAME * variances.mean()]
    while empty.size:
        overlaps = np.abs(empty @ empty.T)
        partners = (overlaps > 1e-3 * overlaps.diagonal()).sum(axis=0)
        in_a_sum = (overlaps.diagonal() > 0.01) & (partners <= min(_MOST_TERMS, len(kept) // 2))
        if not in_a_sum.any():
            break
        last = np.flatnonzero(in_a_sum)[-1]
        redundant[kept[last]] = True
        empty = empty @ linalg.null_space(empty[[last]])
    return redundant


def _copies(subjects: Sequence[Floats]) -> Flags:
    """Return which columns are empty or copy an earlier one. Sums of squares are all equal."""
    probe = np.random.default_rng(0).standard_normal(len(subjects[0])).astype(subjects[0].dtype)
    projections = np.abs([probe @ subject for subject in subjects], dtype=float)
    redundant = projections.sum(axis=0) == 0
    # Copies have the same projection, so only neighbours in its order need comparing.
    key = projections.sum(axis=0)
    order = np.argsort(key, kind="stable")
    close = np.flatnonzero(np.diff(key[order]) < 1e-5 * key.mean())
    original = np.arange(len(key))
    for place in close:
        first, second = sorted((original[order[place]], order[place + 1]))
        if all(_alike(subject[:, first], subject[:, second]) for subject in subjects):
            redundant[second] = True
            original[order[place + 1]] = first
    return redundant


def _alike(first: Floats, second: Floats) -> bool:
    first, second = first.astype(float), second.astype(float)
    return bool(abs(first @ second) >= (1 - _SAME) * np.sqrt((first @ first) * (second @ second)))
