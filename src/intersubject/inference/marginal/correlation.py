"""ISC and ISFC. Each correlation is Pearson's, over the rows that both of its series have."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.marginal import kernels
from intersubject.inference.marginal.group import BLOCK_VALUES, Group, region_blocks
from intersubject.parallel import parallel_map
from intersubject.thresholds.marginal import LEAST_SPREAD, MIN_ROWS

_ALMOST_ONE = 1 - 2.0**-23
_SMALL_JOB = 2**27
"""Multiplications that take less time than starting workers does."""


def isc(
    data: Sequence[Floats], run_lengths: Sequence[int], pairwise: bool, summary: str | None
) -> Floats:
    """Return ISC, subject (or pair) × region, or its summary over the first axis."""
    n_rows, width = data[0].shape
    # The group's sums take as much room as six subjects.
    blocks = region_blocks(width, max((len(data) + 6) * n_rows, len(data) ** 2 * pairwise))
    shared = (data, run_lengths, pairwise, summary)
    if len(blocks) <= 2:
        return _isc_of_block(slice(None), *shared)
    return np.concatenate(parallel_map(_isc_of_block, blocks, *shared), axis=-1)


def isfc(group: Group, targets: Group | None, pairwise: bool, summary: str | None) -> Floats:
    """Return ISFC, subject (or pair) × region × target, or its summary over the first axis."""
    shape = (group.scores.shape[2], (targets or group).scores.shape[2])
    matrices = _isfc_matrices(group, targets, pairwise)
    if summary == "mean":
        total, count = np.zeros(shape), np.zeros(shape, np.int32)
        for matrix in matrices:
            defined = ~np.isnan(matrix)
            np.add(total, fisher(matrix), out=total, where=defined)
            count += defined
        with np.errstate(invalid="ignore"):
            return np.tanh(total / count)
    stack = np.empty((n_units(len(group.scores), pairwise), *shape), np.float32)
    for unit, matrix in enumerate(matrices):
        stack[unit] = matrix
    return summarise(stack, summary)


def n_units(n_subjects: int, pairwise: bool) -> int:
    """Return the length of the first axis of a result: pairs or subjects."""
    return n_subjects * (n_subjects - 1) // 2 if pairwise else n_subjects


def fisher(correlations: Floats) -> Floats:
    """Return Fisher's z, kept finite."""
    return np.arctanh(np.clip(correlations, -_ALMOST_ONE, _ALMOST_ONE))


def summarise(correlations: Floats, summary: str | None) -> Floats:
    """Return the mean in Fisher's z, or the median, of the defined values on the first axis."""
    if summary is None:
        return correlations
    defined = ~np.isnan(correlations)
    if summary == "mean":
        with np.errstate(invalid="ignore"):
            total = fisher(correlations).sum(axis=0, where=defined, dtype=float)
            return np.tanh(total / defined.sum(axis=0))
    # NaN sorts last. np.nanmedian would warn of regions that nobody has.
    count = defined.sum(axis=0, keepdims=True)
    middle = np.concatenate([(count - 1) // 2, count // 2])
    return np.take_along_axis(np.sort(correlations, axis=0), middle, 0).mean(axis=0, dtype=float)


def _isc_of_block(
    columns: slice,
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    pairwise: bool,
    summary: str | None,
) -> Floats:
    group = Group.of(data, run_lengths, columns)
    n_subjects, n_rows, width = group.scores.shape
    if pairwise and group.complete:
        products = np.zeros((n_units(n_subjects, pairwise), width))
        kernels.pair_products(group.scores, products)
        return summarise(np.clip(products / n_rows, -1, 1), summary)
    if pairwise:
        sums = [kernels.paired_sums(*pair) for pair in combinations(group.scores, 2)]
    else:
        pool = group.pool()
        sums = [
            kernels.paired_sums(scores, group.others(subject, pool))
            for subject, scores in enumerate(group.scores)
        ]
    return summarise(pearson(*np.swapaxes(sums, 0, 1)), summary)


def _isfc_matrices(group: Group, targets: Group | None, pairwise: bool) -> Iterator[Floats]:
    """Yield each subject's or pair's matrix, holding only a bounded number at once."""
    n_subjects, n_rows, width = group.scores.shape
    size = width * (targets or group).scores.shape[2]
    units = list(combinations(range(n_subjects), 2 if pairwise else 1))
    shared = (group, targets, None if pairwise else (targets or group).pool())
    if len(units) * size * n_rows < _SMALL_JOB:
        yield from (_isfc_of_unit(unit, *shared) for unit in units)
        return
    at_once = max(2, 2 * BLOCK_VALUES // size)
    for start in range(0, len(units), at_once):
        yield from parallel_map(_isfc_of_unit, units[start : start + at_once], *shared)


def _isfc_of_unit(
    unit: tuple[int, ...], group: Group, targets: Group | None, pool: tuple[Floats, Floats] | None
) -> Floats:
    far = targets or group
    complete = group.complete and far.complete
    own = group.scores[unit[0]]
    if pool is None:
        matrix = correlate(own, far.scores[unit[1]], complete)
        if targets is not None:
            return (matrix + correlate(group.scores[unit[1]], far.scores[unit[0]], complete)) / 2
    else:
        matrix = correlate(own, _zscores(far.others(unit[0], pool)), complete)
    return (matrix + matrix.T) / 2 if targets is None else matrix


def correlate(first: Floats, second: Floats, complete: bool) -> Floats:
    """Correlate every column of `first` with every column of `second`. Both are z-scores."""
    if not complete:
        has_a, has_b = ~np.isnan(first), ~np.isnan(second)
        rows = has_a.any(axis=1) & has_b.any(axis=1)
        first, second, has_a, has_b = first[rows], second[rows], has_a[rows], has_b[rows]
        if len(first) < MIN_ROWS or any(
            (has.any(axis=0) != has.all(axis=0)).any() for has in (has_a, has_b)
        ):
            # A region is missing from some runs only, so each entry has its own rows.
            a, b = np.nan_to_num(first), np.nan_to_num(second)
            in_a, in_b = has_a.astype(np.float32), has_b.astype(np.float32)
            factors = [(in_a, in_b), (a, in_b), (in_a, b), (a * a, in_b), (in_a, b * b), (a, b)]
            return pearson(*(left.T @ right for left, right in factors))
        first, second = _zscores(first), _zscores(second)
    matrix = first.T @ second
    matrix /= len(first)
    return np.clip(matrix, -1, 1, out=matrix)


def _zscores(series: Floats) -> Floats:
    return Group.of([series], [len(series)]).scores[0]


def pearson(
    count: Floats, sum_a: Floats, sum_b: Floats, sum_aa: Floats, sum_bb: Floats, sum_ab: Floats
) -> Floats:
    """Return correlations from the count and the sums over the rows that both series have."""
    with np.errstate(invalid="ignore", divide="ignore"):
        spread_a, spread_b = sum_aa - sum_a**2 / count, sum_bb - sum_b**2 / count
        correlation = (sum_ab - sum_a * sum_b / count) / np.sqrt(spread_a * spread_b)
    varies = (spread_a > LEAST_SPREAD * sum_aa) & (spread_b > LEAST_SPREAD * sum_bb)
    return np.where(varies & (count >= MIN_ROWS), np.clip(correlation, -1, 1), np.nan)
