"""Fisher's z for every pair of subjects, a block of tests at a time, for the second level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.marginal.correlation import fisher, pearson
from intersubject.inference.marginal.group import Group
from intersubject.inference.second_level.run import PairValues
from intersubject.inference.second_level.spaces import as_matrices, clear_diagonal

_MATRIX_VALUES = 2**19
"""Values in a block of matrices, which should fit in cache: the second level passes often."""
_SERIES_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class GivenPairs:
    """Pair × test values that are already at hand, in the order of `itertools.combinations`."""

    values: Floats
    n_subjects: int

    def blocks(self) -> list[slice]:
        return _blocks(0, self.values.shape[1], _MATRIX_VALUES // self.n_subjects**2)

    def matrices(self, block: slice) -> Floats:
        return as_matrices(self.values[:, block].astype(np.float32), self.n_subjects)


@dataclass(frozen=True, eq=False)
class IscPairs:
    """Pairwise ISC. There is one test a region."""

    data: Sequence[Floats]
    run_lengths: Sequence[int]

    def blocks(self) -> list[slice]:
        n_subjects, (n_rows, width) = len(self.data), self.data[0].shape
        size = min(_MATRIX_VALUES // n_subjects**2, _SERIES_VALUES // (n_subjects * n_rows))
        # Narrower blocks would read a cache line of each row for the sake of one value.
        return _blocks(0, width, max(size, 8))

    def matrices(self, block: slice) -> Floats:
        group = Group.of(self.data, self.run_lengths, block)
        series = _by_region(group)
        return clear_diagonal(fisher(_correlate(series, series, group.complete)))

    def one(self, region: int) -> Floats:
        """Return the matrix of one test."""
        return self.matrices(slice(region, region + 1))[0]


@dataclass(frozen=True, eq=False)
class IsfcPairs:
    """Pairwise ISFC, the mean of a pair's two directions.

    The tests are the upper triangle, row by row, or with targets the whole matrix.

    Attributes:
        series: Region × subject × time z-scores.
        targets: The same for other regions, or None.
        complete: As in `Group`.
    """

    series: Floats
    targets: Floats | None
    complete: bool

    @classmethod
    def of(cls, group: Group, targets: Group | None = None) -> Self:
        complete = group.complete and (targets or group).complete
        return cls(_by_region(group), None if targets is None else _by_region(targets), complete)

    def blocks(self) -> list[tuple[int, slice]]:
        size, square = _MATRIX_VALUES // self.series.shape[1] ** 2, self.targets is None
        return [
            (row, columns)
            for row in range(len(self.series))
            for columns in _blocks(row * square, len(self._far), size)
        ]

    def matrices(self, block: tuple[int, slice]) -> Floats:
        row, columns = block
        one_way = _correlate(self._far[columns], self.series[row], self.complete)
        return clear_diagonal(fisher((one_way + one_way.mT) / 2))

    def one(self, row: int, column: int) -> Floats:
        """Return the matrix of one test."""
        return self.matrices((row, slice(column, column + 1)))[0]

    @property
    def _far(self) -> Floats:
        return self.series if self.targets is None else self.targets


@dataclass(frozen=True, eq=False)
class NetworkPairs:
    """The mean pairwise ISFC between two networks, or between one network's different regions.

    The tests are the upper triangle of the networks, row by row.

    Attributes:
        sums: Two arrays, network × subject × time: the sum of the z-scores, and their count.
        own: Two arrays, network × subject × subject: the part of each within single regions.
    """

    sums: Floats
    own: Floats

    @classmethod
    def of(cls, data: Sequence[Floats], run_lengths: Sequence[int], networks: Indices) -> Self:
        """Sum the regions of each network. `networks` has each region's number, or −1 for none."""
        n_subjects, (n_rows, width) = len(data), data[0].shape
        sums = np.zeros((2, networks.max() + 1, n_subjects, n_rows), np.float32)
        own = np.zeros((2, networks.max() + 1, n_subjects, n_subjects))
        for block in _blocks(0, width, _SERIES_VALUES // (n_subjects * n_rows)):
            series = _by_region(Group.of(data, run_lengths, block))
            for network, scores in zip(networks[block], series, strict=True):
                if network >= 0:
                    both = np.array(_filled(scores))
                    sums[:, network] += both
                    own[:, network] += both @ both.mT
        return cls(sums, own)

    def blocks(self) -> list[int]:
        return list(range(self.sums.shape[1]))

    def matrices(self, block: int) -> Floats:
        products = self.sums[:, block:] @ self.sums[:, block, None].mT
        products[:, 0] -= self.own[:, block]
        total, count = products + products.mT
        return clear_diagonal(fisher(total / np.where(count > 0.5, count, np.nan)))

    def one(self, row: int, column: int) -> Floats:
        """Return the matrix of one test."""
        return self.matrices(row)[column - row]


@dataclass(frozen=True, eq=False)
class Difference:
    """One condition's values less another's, in the blocks of the `longer`, which are smaller."""

    first: PairValues
    second: PairValues
    longer: PairValues

    def blocks(self) -> Sequence[Any]:
        return self.longer.blocks()

    def matrices(self, block: Any) -> Floats:
        return self.first.matrices(block) - self.second.matrices(block)


def _blocks(start: int, stop: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def _by_region(group: Group) -> Floats:
    series = np.empty(np.roll(group.scores.shape, 1), np.float32)
    for subject, scores in enumerate(group.scores):
        series[:, subject] = scores.T
    return series


def _filled(scores: Floats) -> tuple[Floats, Floats]:
    """Return the scores with zeros for what is missing, and ones where nothing is."""
    present = ~np.isnan(scores)
    return np.where(present, scores, 0), present.astype(np.float32)


def _correlate(first: Floats, second: Floats, complete: bool) -> Floats:
    """Correlate each subject of `first` with each of `second`. Both are … × subject × time."""
    if complete:
        return _products(first, second) / first.shape[-1]
    (a, in_a), (b, in_b) = _filled(first), _filled(second)
    factors = [(in_a, in_b), (a, in_b), (in_a, b), (a * a, in_b), (in_a, b * b), (a, b)]
    return pearson(*(_products(*pair) for pair in factors))


def _products(first: Floats, second: Floats) -> Floats:
    if second.ndim == 3:
        return first @ second.mT
    # One tall product is faster than a stack of small ones.
    return (first.reshape(-1, first.shape[-1]) @ second.T).reshape(len(first), -1, len(second))
