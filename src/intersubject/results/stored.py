"""A matrix of which only some entries were kept."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from intersubject.arrays import Floats, Indices


class StoredEntries:
    """The statistics of the edges that were stored. Every other entry reads as NaN.

    A SciPy sparse array would read 0 there, which as a p-value means a certain finding. This can
    be indexed like an array, and comparing it with a number gives a sparse array of truth values.

    Attributes:
        data: The stored values.
        coords: Their rows and columns.
        shape: The size of the whole matrix.
    """

    def __init__(self, data: Floats, coords: tuple[Indices, ...], shape: tuple[int, ...]) -> None:
        self.data, self.coords, self.shape, self.nnz = data, coords, shape, len(data)
        self._numbers = sparse.csr_array((np.arange(1, len(data) + 1), coords), shape=shape)

    def __getitem__(self, key: Any) -> Any:
        numbers = self._numbers[key]
        return np.r_[np.nan, self.data][numbers.toarray() if sparse.issparse(numbers) else numbers]

    def toarray(self) -> Floats:
        """Return the whole matrix, which may be very large."""
        return self[:, :]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.toarray(), dtype)

    def _where(self, compare: Callable[..., Any], bound: float) -> sparse.csr_array:
        passes = compare(self.data, bound)
        return sparse.csr_array((passes[passes], [at[passes] for at in self.coords]), self.shape)

    def __lt__(self, bound: float) -> sparse.csr_array:
        return self._where(np.less, bound)

    def __le__(self, bound: float) -> sparse.csr_array:
        return self._where(np.less_equal, bound)

    def __gt__(self, bound: float) -> sparse.csr_array:
        return self._where(np.greater, bound)

    def __ge__(self, bound: float) -> sparse.csr_array:
        return self._where(np.greater_equal, bound)

    def __repr__(self) -> str:
        return f"<{self.nnz:,} stored entries of a {self.shape} matrix that is otherwise NaN>"


class StoredText(dict[tuple[int, ...], str]):
    """Text by (row, column), which is empty wherever none was stored."""

    def __missing__(self, position: tuple[int, ...]) -> str:
        return ""
