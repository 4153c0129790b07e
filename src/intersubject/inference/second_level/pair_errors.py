"""The variance that pairs bring to an estimate, and the shape of its distribution.

The pair part of an estimate is Σ w_il ε_il. Summed within each two clusters g and h, these products
form a matrix M. Its distribution is taken to be that of Σ s_g s_h M_gh under random signs s, one a
cluster, which allows for any noise level of each pair and for the low rank of real correlations.
The variance is Σ M_gh², and the higher cumulants count M's triangles and squares.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from intersubject.arrays import Floats
from intersubject.inference.second_level.spaces import clear_diagonal, sum_of_squares
from intersubject.thresholds.regression import COLLINEAR, SHARED_PAIR_NOISE


class PairMoments(NamedTuple):
    """What the test needs of M. Each is test × column, and the last two also × cluster.

    Attributes:
        variance: Σ M_gh².
        third: The third cumulant.
        fourth: The part of the fourth cumulant that Student's t does not already allow for.
        paths: Σ (M²)_gh² over g ≠ h, which is half the variance of the squares of `sums`.
        sums: Each cluster's sum of M with the other clusters.
        squares: Its sum of squares.
    """

    variance: Floats
    third: Floats
    fourth: Floats
    paths: Floats
    sums: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class PairErrors:
    """What turns the pair part of the values into the moments of each estimate.

    Attributes:
        basis: An orthonormal basis of the predictors' pair parts, each matrix flattened.
        members: Cluster × subject, or None if each subject is a cluster.
        inflation: Column × cluster × cluster: 1/√(1 − leverage), which undoes the fit's pull.
        expected: The mean of each column's variance estimate, in unit noise.
        dof: Its degrees of freedom.
    """

    basis: Floats
    members: Floats | None
    inflation: Floats
    expected: Floats
    dof: Floats

    @classmethod
    def of(cls, remainders: Floats, weights: Floats, members: sparse.csr_array) -> Self:
        """Prepare for predictors' pair parts, and the column × subject × subject typical w."""
        n_clusters, n = members.shape
        dense = None if n_clusters == n else members.toarray()
        flat = remainders.reshape(len(remainders), -1)
        basis = linalg.orth(flat.T / np.maximum(np.linalg.norm(flat, axis=1), 1e-300), 1e-7).T
        squares = _by_cluster(weights**2, dense)
        fitted = sum(2 * _by_cluster(weights * row.reshape(n, n), dense) ** 2 for row in basis)
        fitted += _in_subject_space(weights, dense)
        left = 1 - fitted / np.maximum(squares, 1e-300)
        inflation = (left > COLLINEAR) / np.sqrt(np.maximum(left, COLLINEAR))
        squares *= left > COLLINEAR
        expected, spread = (_over_blocks(part) for part in (squares, squares**2))
        # Taking out the effects of clusters makes the residuals depend on each other.
        dof = expected**2 / np.maximum(spread, 1e-300) * ((n_clusters - 3) / (n_clusters - 1)) ** 2
        rows = squares.sum(axis=2)
        lopsided = (rows**2).sum(axis=1) / np.maximum(rows.sum(axis=1), 1e-150) ** 2
        dof = 1 / (1 / np.maximum(dof - len(basis), 1) + SHARED_PAIR_NOISE * lopsided)
        return cls(
            basis.astype(np.float32),
            None if dense is None else dense.astype(np.float32),
            inflation.astype(np.float32),
            expected,
            dof,
        )

    def residuals(self, part: Floats) -> Floats:
        """Return the pair part of the values, less its fit by the predictors."""
        flat = part.reshape(len(part), -1)
        return (flat - np.dot(flat @ self.basis.T, self.basis)).reshape(part.shape)

    def moments(self, weights: Floats, remainders: Floats, residuals: Floats) -> PairMoments:
        """Return every column's moments, given its test × column × column of pairs `weights`."""
        flat, columns = remainders.reshape(len(remainders), -1).astype(residuals.dtype), []
        for column in range(weights.shape[1]):
            products = np.dot(weights[:, column].astype(flat.dtype), flat).reshape(residuals.shape)
            products *= residuals
            columns.append(self._of_column(column, products))
        return PairMoments(*(np.stack(field, axis=1) for field in zip(*columns, strict=True)))

    def _of_column(self, column: int, products: Floats) -> PairMoments:
        matrix = _by_cluster(products, self.members)
        matrix *= self.inflation[column]
        own = np.einsum("tgg->tg", matrix).astype(float)
        # Unit size keeps fourth powers within float32's range.
        between = sum_of_squares(clear_diagonal(matrix))
        matrix /= np.sqrt(np.where(between > 0, between, 1)).astype(np.float32)[:, None, None]
        sums = matrix.sum(axis=2) * np.sqrt(between)[:, None]
        square = matrix @ matrix
        triangles = np.vecdot(square, matrix).sum(axis=1, dtype=float)
        rows = np.einsum("tgg->tg", square).astype(float)
        paths = 2 * sum_of_squares(clear_diagonal(square))
        matrix *= matrix
        cycles = paths - (rows**2).sum(axis=1) + 2 * sum_of_squares(matrix)
        return PairMoments(
            variance=between + np.vecdot(own, own),
            third=triangles * between**1.5,
            fourth=3 * cycles * between**2,
            paths=paths * between**2,
            sums=sums,
            squares=rows * between[:, None],
        )


def _by_cluster(matrices: Floats, members: Floats | None) -> Floats:
    """Sum over the pairs that join each two clusters, or that lie within one."""
    if members is None:
        return matrices
    summed = members @ matrices @ members.T
    np.einsum("...gg->...g", summed)[...] /= 2
    return summed


def _over_blocks(matrices: Floats) -> Floats:
    return (matrices.sum(axis=(1, 2)) + np.trace(matrices, axis1=1, axis2=2)) / 2


def _in_subject_space(weights: Floats, members: Floats | None) -> Floats:
    """Return the square of each block of the weights that the mean and subjects' effects fit."""
    n = weights.shape[1]
    rows = weights**2 if members is None else members @ (weights @ members.T) ** 2
    rows = rows + rows.mT
    np.einsum("...gg->...g", rows)[...] /= 2
    return (rows - 2 * _by_cluster(weights, members) ** 2 / (n - 1)) / (n - 2)
