"""What every test returns, before regions get their names."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from intersubject.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Statistics:
    """A family of tests, one entry of each column a test.

    Attributes:
        shape: `(d1, d2)` for edges, `(d,)` for one test a region.
        index: The position of each entry, one array an axis.
        columns: Always `estimate`, `stderr`, `zscore`, `pvalue` and `partial_correlation`. A test
            may add `pvalue_fwer` (from a max statistic), `kind` (text) or `lag`.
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
