"""The two simulation designs of Ma, Lu and Liu: dense within each subject, sparse between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.errors import InputError

Seed = int | np.random.Generator | np.random.SeedSequence | None


@dataclass(frozen=True, eq=False)
class Design:
    """A Gaussian model of two subjects with equally many regions.

    Attributes:
        precision: The inverse covariance, (d, d), with the first subject's regions first.
    """

    precision: Floats

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of both subjects' regions, (d, d)."""
        inverse = np.linalg.inv(self.precision)
        return (inverse + inverse.T) / 2

    @property
    def groups(self) -> Indices:
        """The subject, 0 or 1, of each column."""
        return np.repeat([0, 1], self._width)

    @property
    def cross_precision(self) -> Floats:
        """The block of the precision that joins the two subjects, (d / 2, d / 2)."""
        return self.precision[: self._width, self._width :]

    @property
    def standardized_cross_precision(self) -> Floats:
        """The cross precision of unit-variance columns, which the tests estimate."""
        return self.cross_precision * np.outer(*np.split(np.sqrt(np.diag(self.covariance)), 2))

    @property
    def _width(self) -> int:
        return len(self.precision) // 2

    def sample(self, n: int, seed: Seed = None) -> tuple[Floats, Floats]:
        """Draw `n` independent rows, and return each subject's columns, (n, d / 2)."""
        noise = np.random.default_rng(seed).standard_normal((n, len(self.precision)))
        rows = noise @ np.linalg.cholesky(self.covariance).T
        return rows[:, : self._width], rows[:, self._width :]


def design_2017(d: int, s: int, *, seed: Seed = None) -> Design:
    """Return the design of the 2017 preprint, with `d` regions in all and `s` cross edges.

    The precision starts as all ones within each subject, with `s` cross entries of 0.5. It is
    shifted to condition number `d`, then scaled to a unit diagonal.

    Examples:
        >>> import intersubject as isa
        >>> design = isa.simulate.design_2017(d=20, s=3, seed=0)
        >>> design.precision.shape, int((design.cross_precision != 0).sum())
        ((20, 20), 3)

    References:
        Ma, Lu and Liu (2017). Inter-subject analysis: inferring sparse interactions with dense
        intra-graphs. arXiv:1709.07036.
    """
    within = _ones_within_subjects(d)
    width = d // 2
    if not 0 <= s <= width**2:
        raise InputError(f"s must be between 0 and {width**2} when d is {d}, not {s}.")
    rows, columns = np.divmod(np.random.default_rng(seed).choice(width**2, s, replace=False), width)
    cross = np.zeros((d, d))
    cross[rows, width + columns] = 0.5
    return Design(_unit_diagonal(_with_condition_number(within + cross + cross.T, d)))


def design_2021(d: int, p: float, *, seed: Seed = None) -> Design:
    """Return the design of the 2021 article, with `d` regions in all and edge probability `p`.

    The precision starts as a random graph on all regions, shifted to condition number `d`. All
    ones are then added within each subject, and the result is scaled to a unit diagonal.

    Examples:
        >>> import intersubject as isa
        >>> X, Y = isa.simulate.design_2021(d=20, p=0.1, seed=0).sample(80, seed=0)
        >>> X.shape, Y.shape
        ((80, 10), (80, 10))

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755.
    """
    within = _ones_within_subjects(d)
    if not 0 <= p <= 1:
        raise InputError(f"p is a probability and must be between 0 and 1, not {p}.")
    upper = np.triu(np.random.default_rng(seed).random((d, d)) < p, 1).astype(float)
    graph = _with_condition_number(upper + upper.T, d) if upper.any() else np.eye(d)
    return Design(_unit_diagonal(graph + within))


def _ones_within_subjects(d: int) -> Floats:
    if d < 4 or d % 2:
        raise InputError(f"d counts two equal subjects' regions: give an even d ≥ 4, not {d}.")
    return np.kron(np.eye(2), np.ones((d // 2, d // 2)))


def _with_condition_number(matrix: Floats, condition: float) -> Floats:
    smallest, largest = np.linalg.eigvalsh(matrix)[[0, -1]]
    return matrix + (largest - condition * smallest) / (condition - 1) * np.eye(len(matrix))


def _unit_diagonal(matrix: Floats) -> Floats:
    scale = np.sqrt(np.diag(matrix))
    return matrix / np.outer(scale, scale)
