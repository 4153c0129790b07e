"""A covariance S whose columns fall into groups, served block by block.

D is the block diagonal of S, so S − D holds the cross blocks alone.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from intersubject.arrays import Floats, Indices


class MatrixCovariance:
    """A symmetric positive semi-definite matrix, with a group label for each column."""

    def __init__(self, matrix: Floats, groups: ArrayLike) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float64)
        self.groups: Indices = np.unique(groups, return_inverse=True)[1]

    @cached_property
    def _cross(self) -> Floats:
        return self.matrix * (self.groups[:, None] != self.groups)

    @cached_property
    def alpha_max(self) -> float:
        """The largest absolute cross covariance: the least penalty that leaves no edge."""
        return float(np.abs(self._cross).max())

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Return `S[rows][:, columns]`."""
        return self.matrix[rows].take(columns, axis=1)

    def peaks(self, nodes: Indices, loadings: Floats, core: Floats, threshold: float) -> Floats:
        """Return each row's largest absolute off-diagonal entry of a low-rank update of S − D.

        The matrix is `(S − D)[nodes][:, nodes] + loadings.T @ core @ loadings`. Each row of
        `loadings` is zero outside one group. Peaks up to `threshold` may be understated.
        """
        updated = self._cross[nodes].take(nodes, axis=1)
        updated += loadings.T @ (core @ loadings)
        np.fill_diagonal(updated, 0.0)
        return np.abs(updated, out=updated).max(axis=1, initial=0.0)


class DataCovariance(MatrixCovariance):
    """S = XᵀX / n, where X is the blocks side by side."""

    def __init__(self, blocks: Sequence[Floats]) -> None:
        data = np.hstack(blocks, dtype=np.float64)
        sizes = [block.shape[1] for block in blocks]
        super().__init__(data.T @ data / len(data), np.repeat(np.arange(len(sizes)), sizes))


Covariance = MatrixCovariance
