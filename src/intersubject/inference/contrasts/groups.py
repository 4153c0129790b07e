"""The difference of each edge between two groups of people who saw the same stimulus.

The edges of N people are ((noise + N signal)⁻¹ − noise⁻¹) / 2. To first order around everyone's
covariances, and at one N, that is a mean over a group's pairs of people. So a pair's value is
computed once, and each new division of the people costs only a matrix product.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.conditional.conditioning import Conditioning, RegionAxes
from intersubject.inference.conditional.regression import Regression
from intersubject.inference.statistics import Statistics
from intersubject.moments.group import GroupMoments
from intersubject.parallel import parallel_map
from intersubject.whitening.spectrum import total
from intersubject.whitening.table import Rows

FEWEST_SUBJECTS = 3
_VALUES_A_TILE = 1_000_000
# Edges in which people differ for good vary more between divisions, and have heavier tails.
_SPREAD_CLASSES = (1.2, 1.6)
_N_CLASSES = len(_SPREAD_CLASSES) + 1
_BINS_A_LOG, _N_BINS = 500, 4000
_TAIL_DRAWS = 50


class _Tile(NamedTuple):
    """Some edges as observed, and by class, their histogram and maxima in the other divisions."""

    difference: Floats
    stderr: Floats
    statistic: Floats
    classes: Indices
    histogram: Indices
    maxima: Indices


def group_contrast(
    rows: Rows, in_first: Flags, together: Floats, n_permutations: int, seed: int
) -> Statistics:
    """Test first − second for every edge, at the size of the smaller group.

    Args:
        rows: Everyone's rows, whitened together.
        in_first: Which of `rows.data` are in the first group.
        together: For each two of them, the time points that both have.
        n_permutations: How many random divisions of the people to compare with.
        seed: Seeds the divisions.
    """
    n_subjects, width = len(rows.data), rows.data[0].shape[1]
    # Neither the groups' order nor the subjects' may change the draws.
    smaller = min(in_first, ~in_first, key=lambda members: (members.sum(), members[0]))
    sign, size = (1 if smaller is in_first else -1), int(smaller.sum())
    conditioning = Conditioning.of(
        [RegionAxes(rows.data)], np.empty(0, int), [(n_subjects - 1) * rows.dof // 4]
    )
    moments = GroupMoments(rows.data)
    own, within, signal = (m / rows.dof for m in (moments.own, moments.within, moments.signal))
    fits = [Regression.of(within + n * signal, conditioning) for n in (size - 1, -1)]
    filters = [(f.filters() * np.nan_to_num(f.diagonal) ** 0.5).astype(np.float32) for f in fits]
    overlap = together / np.sqrt(np.outer(*2 * [np.diag(together)]))
    shared = rows.data, own, overlap * rows.dof, filters, size
    values = np.concatenate(parallel_map(_pair_values, range(n_subjects - 1), *shared))

    draws = np.tile(np.arange(n_subjects) < size, (n_permutations, 1))
    divisions = np.vstack([smaller, np.random.default_rng(seed).permuted(draws, axis=1)])
    one, other = np.triu_indices(n_subjects, 1)
    pairs = [(side[:, one] & side[:, other]).astype(np.float32) for side in (divisions, ~divisions)]
    first, second = np.triu_indices(width)
    scale = total([np.sqrt(fit.diagonal[first] * fit.diagonal[second]) for fit in fits])
    tested = np.flatnonzero(np.isfinite(scale))
    blocks = np.array_split(tested, -(-len(tested) * n_permutations // _VALUES_A_TILE))
    tiles = parallel_map(_permute, [block for block in blocks if len(block)], values, pairs)

    difference, stderr, statistic, classes = map(np.hstack, list(zip(*tiles, strict=True))[:4])
    histograms = np.sum([tile.histogram for tile in tiles], axis=0)
    tails = np.array([_tail_areas(counts) for counts in histograms])
    pvalue = tails[classes, _bins(statistic)]
    maxima = np.max([tile.maxima for tile in tiles], axis=0)
    smallest = np.sort(np.take_along_axis(tails, maxima, axis=1).min(axis=0))
    found = {
        "estimate": sign * difference,
        "stderr": stderr,
        "zscore": np.copysign(special.ndtri(pvalue / 2), -sign * difference),
        "pvalue": pvalue,
        "pvalue_fwer": (1 + np.searchsorted(smallest, pvalue, "right")) / (1 + n_permutations),
        "effect": -2 * sign * difference / scale[tested],
    }
    columns = {name: np.full(len(first), np.nan) for name in found}
    for name, column in found.items():
        columns[name][tested] = column
    return Statistics.of(
        (width, width), (first, second), columns, symmetric=True, dof=n_subjects - 2
    )


def working_memory(n_subjects: int, n_regions: int, n_permutations: int) -> float:
    """Return the bytes that `group_contrast` needs beside the rows."""
    n_tiles = n_regions**2 / 2 * n_permutations / _VALUES_A_TILE
    tallies = n_tiles * _N_CLASSES * (16 * _N_BINS + 4 * n_permutations)
    return n_subjects**2 * (2 * n_regions**2 + 6 * n_permutations) + 400 * n_regions**2 + tallies


def _pair_values(
    one: int, data: list[Floats], own: Floats, shared: Floats, filters: list[Floats], n: int
) -> Floats:
    """Return pair × edge, for one subject with each later one."""
    upper = np.triu_indices(data[0].shape[1])
    values = np.empty((len(data) - one - 1, len(upper[0])), np.float32)
    of_mean, of_noise = filters
    for row, other in enumerate(range(one + 1, len(data))):
        cross = data[one].T @ data[other]
        signal = ((cross + cross.T) / (2 * shared[one, other])).astype(np.float32)
        noise = ((own[one] + own[other]) / 2).astype(np.float32) - signal
        change = of_noise.T @ noise @ of_noise - of_mean.T @ (noise + n * signal) @ of_mean
        values[row] = change[upper] / 2
    return values


def _permute(edges: Indices, values: Floats, pairs: list[Floats]) -> _Tile:
    """Compare the groups' means in every division, of which the first is the real one.

    Dividing by each group's own spread guards against a small group that is also the noisier.
    """
    centred = values[:, edges]
    centred -= centred.mean(axis=0)
    means, variances = [], []
    for members in pairs:
        count = float(members[0].sum())
        mean = members @ (centred / count)
        variances.append((members @ (centred**2 / count) - mean * mean) / (count - 1))
        means.append(mean)
    difference = means[0] - means[1]
    error = np.sqrt(np.maximum(variances[0] + variances[1], 1e-20))
    statistic = difference / error
    statistic -= statistic.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", statistic, statistic) / len(statistic)) + 1e-20
    statistic /= spread
    classes, bins = np.digitize(spread, _SPREAD_CLASSES), _bins(statistic[1:])
    by_class = [bins[:, classes == kind] for kind in range(_N_CLASSES)]
    return _Tile(
        difference[0].astype(float),
        error[0] * spread,
        statistic[0].copy(),
        classes,
        np.array([np.bincount(part.ravel("K"), minlength=_N_BINS) for part in by_class]),
        np.array([part.max(axis=1, initial=0) for part in by_class]),
    )


def _bins(statistic: Floats) -> Indices:
    return np.minimum(np.log1p(np.abs(statistic)) * _BINS_A_LOG, _N_BINS - 1).astype(np.int16)


def _tail_areas(histogram: Indices) -> Floats:
    """Return the share of draws in or above each bin, continued past the last by a power law.

    A power law falls more slowly than the tails of t or of a normal do.
    """
    if not histogram.any():
        return np.ones(_N_BINS)
    beyond = np.cumsum(histogram[::-1])[::-1].astype(float)
    start = np.flatnonzero(beyond >= min(_TAIL_DRAWS, beyond[0]))[-1]
    steps = np.arange(_N_BINS - start)
    decay = histogram[start:] @ (steps + 0.5) / beyond[start]
    beyond[start:] = np.maximum(beyond[start:], beyond[start] * np.exp(-steps / decay))
    return np.maximum(beyond / beyond[0], 1e-300)
