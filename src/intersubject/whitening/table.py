"""Rows that the tests may treat as independent samples."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from intersubject.arrays import Floats, Indices
from intersubject.whitening.segments import transform


@dataclass(frozen=True, eq=False)
class Rows:
    """Whitened rows in time order.

    Attributes:
        data: One row × region array a subject. Each column's squares sum to `dof`.
        order: Where each of those subjects stood in the input.
        nuisance: For each segment, orthonormal columns that have been projected out of its rows.
        times: The moment that each row stands for, counted in rows of the recording.
        frequencies: Cycles a time point for each row of `to_frequencies`; None for samples that
            are not a time series.
        weights: The power given to each of those frequencies, with mean 1.
        retained: The share of covariance between subjects that survives their separate gaps.
        counts: What became of the time points.
        spectrum: `frequency`, `power`, `kept` and `weight` in the longest segments.
        lost_variance: The share of a subject's variance that went to gaps of their own.
    """

    data: list[Floats]
    order: Indices
    nuisance: list[Floats]
    times: Floats
    frequencies: Floats | None
    weights: Floats
    retained: float
    counts: dict[str, int]
    spectrum: dict[str, np.ndarray] = field(default_factory=dict)
    lost_variance: float = 0.0

    @property
    def dof(self) -> int:
        """The number of independent rows."""
        return sum(len(basis) - basis.shape[1] for basis in self.nuisance)

    @cached_property
    def nuisance_leverage(self) -> tuple[Floats, Floats]:
        """The share of each row, and of each frequency, that has been projected out."""
        in_frequency = [transform(basis.copy(), axis=0) for basis in self.nuisance]
        return (
            np.concatenate([np.vecdot(basis, basis) for basis in self.nuisance]),
            np.concatenate([np.vecdot(basis, basis) for basis in in_frequency]),
        )

    def nuisance_covariance(self, lag: int) -> Floats:
        """Return what projecting took from the covariance of each row with one `lag` further on."""
        parts = [np.vecdot(basis[lag:], basis[:-lag]) for basis in self.nuisance]
        padded = zip(parts, self.nuisance, strict=True)
        return np.concatenate([np.pad(p, (0, len(basis) - len(p))) for p, basis in padded])[:-lag]

    def to_frequencies(self, values: Floats) -> Floats:
        """Return the cosine coefficients of columns that run along these rows."""
        return np.concatenate([transform(part.copy(), axis=0) for part, _ in self._parts(values)])

    def without_nuisance(self, values: Floats) -> Floats:
        """Rotate columns that run along these rows into exactly `dof` rows."""
        return np.concatenate([_complement(*pair) for pair in self._parts(values)])

    def _parts(self, values: Floats) -> Iterator[tuple[Floats, Floats]]:
        return zip(by_segment(values, self.nuisance), self.nuisance, strict=True)


def _complement(values: Floats, basis: Floats) -> Floats:
    """Return the coordinates of `values` in the complement of `basis`, which is never formed."""
    if not basis.size:
        return values
    reflectors, scales = linalg.qr(basis, mode="raw")[0]
    rotated = lapack.dormqr("L", "T", reflectors, scales, values, 64 * values.shape[1])[0]
    return rotated[basis.shape[1] :]


def by_segment(values: np.ndarray, nuisance: list[Floats]) -> list[np.ndarray]:
    """Return views of the rows of each segment."""
    return np.split(values, np.cumsum([len(basis) for basis in nuisance])[:-1])
