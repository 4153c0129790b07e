"""logdet(I + D Θ) and its derivative W = (I + D Θ)⁻¹ D, from one Cholesky factorisation."""

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from intersubject.arrays import Floats, Indices

# Past this variance inflation factor, going through the inverse of D would lose too many digits.
MAX_INFLATION = 1e3


class InverseForm:
    """For a well-conditioned D: W = (D⁻¹ + Θ)⁻¹, at a third of the work of `RootForm`."""

    def __init__(self, inverse: Floats, logdet: float) -> None:
        self.inverse, self.logdet = inverse, logdet

    def factor(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log-determinant, which is −∞ outside its domain, and a factor for `fitted`."""
        logdet, factor = _cholesky(self.inverse + theta)
        return logdet + self.logdet, factor

    def fitted(self, factor: Floats) -> Floats:
        """Return W."""
        return _inverse(factor)


class RootForm:
    """For any D = L Lᵀ, singular or not: W = L (I + Lᵀ Θ L)⁻¹ Lᵀ."""

    def __init__(self, within: Floats) -> None:
        # Pivoting on correlations keeps the rank decision free of each column's units.
        scale = np.sqrt(within.diagonal())
        scale[scale == 0] = 1.0
        factor, pivots, rank, _ = lapack.dpstrf(within / np.outer(scale, scale), lower=True)
        self.root = np.tril(factor)[np.argsort(pivots), :rank] * scale[:, None]

    def factor(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log-determinant, which is −∞ outside its domain, and a factor for `fitted`."""
        inner = self.root.T @ (sparse.csr_array(theta) @ self.root)
        inner.flat[:: len(inner) + 1] += 1.0
        return _cholesky(inner)

    def fitted(self, factor: Floats) -> Floats:
        """Return W."""
        half = blas.dtrsm(1.0, factor, self.root.T, lower=True)
        return half.T @ half


def determinant_form(within: Floats, groups: Indices) -> InverseForm | RootForm:
    """Return the cheapest form that is accurate for this D."""
    inverse, logdet = np.zeros_like(within), 0.0
    for nodes in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        block = within[nodes].take(nodes, axis=1)
        own, factor = _cholesky(block)
        if not np.isfinite(own):
            return RootForm(within)
        inverse[np.ix_(nodes, nodes)] = _inverse(factor)
        logdet += own
    if (inverse.diagonal() * within.diagonal()).max() < MAX_INFLATION:
        return InverseForm(inverse, logdet)
    return RootForm(within)


def _inverse(factor: Floats) -> Floats:
    triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    full = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(full, triangle.diagonal())
    return full


def _cholesky(matrix: Floats) -> tuple[float, Floats]:
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return -np.inf if failed else 2 * float(np.log(factor.diagonal()).sum()), factor
