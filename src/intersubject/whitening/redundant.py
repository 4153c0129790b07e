"""Regions that add nothing: copies or sums of others, and those that whitening has emptied."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from intersubject.arrays import Flags, Floats, Indices
from intersubject.thresholds import whitening as limits

_ROUNDING_MARGIN = 100


def redundant_regions(subjects: Sequence[Floats]) -> Flags:
    """Return the columns to leave out, because they add nothing in any of these subjects.

    Sums are found only with rows to spare. What all regions lose together, as to an average
    reference or to ICA, is no one region's fault and is left to the tests.
    """
    redundant = _copies(subjects)
    kept = np.flatnonzero(~redundant)
    n_rows = len(subjects) * len(subjects[0])
    if not 0 < len(kept) <= min(limits.MOST_SUMMED_REGIONS, n_rows // 2):
        return redundant
    empty = _null_space(subjects, kept)
    own_share, partner_share = limits.IN_A_SUM
    while empty.size:
        overlaps = np.abs(empty @ empty.T)
        partners = (overlaps > partner_share * overlaps.diagonal()).sum(axis=0)
        few = partners <= min(limits.MOST_TERMS, len(kept) // 2)
        in_a_sum = (overlaps.diagonal() > own_share) & few
        if not in_a_sum.any():
            break
        last = np.flatnonzero(in_a_sum)[-1]
        redundant[kept[last]] = True
        empty = empty @ linalg.null_space(empty[[last]])
    return redundant


def _null_space(subjects: Sequence[Floats], columns: Indices) -> Floats:
    """Return, as orthonormal columns, the combinations that have no variance in any subject."""
    step = len(subjects) * len(subjects[0]) // (limits.ROWS_A_SUMMED_REGION * len(columns))
    step = np.clip(step, 1, max(len(subjects[0]) // limits.FEWEST_ROWS, 1))
    rows = np.concatenate([subject[::step] for subject in subjects])
    gram = rows.T @ rows
    if len(columns) < len(gram):
        gram = gram[np.ix_(columns, columns)]
    typical = float(gram.diagonal().mean())
    # Usually there are none, which a factorisation shows at a tenth of the cost.
    lowered = gram.copy()
    lowered[np.diag_indices_from(gram)] -= _ROUNDING_MARGIN * limits.SAME * typical
    try:
        linalg.cholesky(lowered.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        variances, vectors = np.linalg.eigh(gram.astype(float))
        return vectors[:, variances < limits.SAME * typical]
    return np.empty((len(gram), 0))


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
    return bool(
        abs(first @ second) >= (1 - limits.SAME) * np.sqrt((first @ first) * (second @ second))
    )
