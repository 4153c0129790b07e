"""What every test returns, before regions get their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import special

from intersubject.arrays import Floats, Indices

MOST_STORED = 1_500_000


def storage_cutoff(n_tests: int) -> float | None:
    """Return the p-value under which tests are stored, or None if there is room for all."""
    return None if n_tests <= MOST_STORED else min(0.01, 1e5 / n_tests)


@dataclass(frozen=True, eq=False)
class Statistics:
    """A family of tests, one entry of each column a test.

    Attributes:
        shape: `(d1, d2)` for edges, `(d,)` for one test a region.
        index: The position of each entry, one array an axis.
        columns: Always `estimate`, `stderr`, `zscore`, `pvalue` and `partial_correlation`. A test
            may add `pvalue_fwer` (from a max statistic), `kind` (text), `lag`, or
            `variance_growth` (the part of `stderr`² that is proportional to the effect², over it).
        n_tests: The size of the family: each defined test once, whether it is stored or not.
        symmetric: Whether (j, k) and (k, j) are one test, stored with j ≤ k.
        cutoff: If set, only tests with a smaller p-value are stored.
        dof: Degrees of freedom of `estimate / stderr`, for intervals; None for a normal one.
        details: Facts about the test that JSON can hold.
    """

    shape: tuple[int, ...]
    index: tuple[Indices, ...]
    columns: dict[str, np.ndarray]
    n_tests: int
    symmetric: bool = False
    cutoff: float | None = None
    dof: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dense(
        cls,
        columns: dict[str, Floats],
        *,
        symmetric: bool = False,
        dof: float | None = None,
        details: dict[str, Any] | None = None,
    ) -> Self:
        """Collect arrays of one shape, in which an undefined test is NaN."""
        shape = columns["pvalue"].shape
        index = np.triu_indices(shape[0]) if symmetric else np.nonzero(np.ones(shape, bool))
        flat = {name: values[index] for name, values in columns.items()}
        n_tests = int(np.isfinite(flat["pvalue"]).sum())
        return cls(shape, tuple(index), flat, n_tests, symmetric, None, dof, details or {})

    def placed(self, positions: Sequence[Indices], shape: tuple[int, ...]) -> Self:
        """Return these tests at the given positions of a larger family, whose others are NaN."""
        index = tuple(places[axis] for places, axis in zip(positions, self.index, strict=True))
        if self.symmetric:
            index = (np.minimum(*index), np.maximum(*index))
        if self.cutoff is not None or shape == self.shape:
            return replace(self, shape=shape, index=index)
        columns = {}
        for name, values in self.columns.items():
            columns[name] = np.full(shape, "" if values.dtype.kind == "U" else np.nan)
            columns[name] = columns[name].astype(np.result_type(columns[name], values))
            columns[name][index] = values
        return self.from_dense(
            columns, symmetric=self.symmetric, dof=self.dof, details=self.details
        )

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Return the effects that a test at 1 − `level` would not reject.

        Where the variance grows with the effect, they reach further away from zero than towards it.
        """
        tail = (1 + level) / 2
        quantile = special.ndtri(tail) if self.dof is None else special.stdtrit(self.dof, tail)
        estimate, growth = self.columns["estimate"], self.columns.get("variance_growth", 0.0)
        bounded = np.maximum(1 - quantile**2 * growth, 0.0)
        null_variance = self.columns["stderr"] ** 2 - growth * estimate**2
        margin = quantile * np.sqrt(bounded * null_variance + growth * estimate**2)
        # With very few rows, no effect is too large to be plausible.
        with np.errstate(divide="ignore"):
            return (estimate - margin) / bounded, (estimate + margin) / bounded
