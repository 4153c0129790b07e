"""One regression on the conditioning set gives the precision of every pair of nodes.

For nodes j and k, invert the Gram matrix of the conditioning variables with j and k added, and
read the result in the coordinates of the regions. So a component that contains j is held fixed
without j's part, and costs the test of j no power.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.pairs import Pairs
from intersubject.thresholds.conditional import IDENTIFIED, SPANNED


class InverseEntries(NamedTuple):
    """For each pair, its entry of the inverse Gram matrix, and the root of its two diagonals."""

    value: Floats
    scale: Floats


class Regression:
    """All nodes regressed on the conditioning variables.

    Attributes:
        diagonal: Each node's own entry of the inverse, given the conditioning set.
        collinear: Which nodes cannot be told from a combination of others.
    """

    def __init__(self, conditioning: Conditioning, cross: Floats, squares: Floats) -> None:
        """Take the products of the variables with the nodes, and each node's sum of squares."""
        self._basis, self._cross = conditioning.basis.T, cross
        self._inverse = np.linalg.inv(cross @ conditioning.basis)
        self._slopes = self._inverse @ cross
        self._readout = self._inverse @ self._basis
        residual = squares - _column_dots(self._slopes, cross)
        self._spanned = conditioning.active | (residual <= SPANNED * squares)
        self.collinear = self._spanned & (_column_dots(self._basis, self._basis) < IDENTIFIED)
        self._unit = np.where(self._spanned, np.inf, residual) ** -0.5
        self._own = (1 - _column_dots(self._basis, self._slopes)) * self._unit
        self._own[self.collinear] = np.nan
        self._base = _column_dots(self._basis, self._readout)
        self.diagonal = self._base + self._own**2

    @classmethod
    def of(cls, gram: Floats, conditioning: Conditioning) -> Self:
        """Regress within a Gram matrix of all nodes."""
        cross = conditioning.basis.T.astype(gram.dtype) @ gram
        return cls(conditioning, cross.astype(float), np.diag(gram).astype(float))

    def entries(self, pairs: Pairs, products: Floats) -> InverseEntries:
        """Return each pair's entry, given the products of its two nodes, in their precision."""
        basis, readout, slopes, cross = (
            part.astype(products.dtype, copy=False)
            for part in (self._basis, self._readout, self._slopes, self._cross)
        )
        value = pairs.dot(basis, readout)
        if self._spanned.all():
            return InverseEntries(value, np.sqrt(np.multiply(*pairs.ends(self.diagonal))))
        j_in_k = pairs.dot(basis, slopes)
        k_in_j = j_in_k.T if pairs.first is pairs.second else pairs.dot(slopes, basis)
        residual = products - pairs.dot(slopes, cross)
        (own_j, own_k), (base_j, base_k), (unit_j, unit_k) = (
            pairs.ends(own.astype(products.dtype)) for own in (self._own, self._base, self._unit)
        )
        # The weight of each node in the other's unit residual, and the residuals' correlation.
        j_in_k, k_in_j, r = j_in_k * -unit_k, k_in_j * -unit_j, residual * unit_j * unit_k
        spread = 1 - r * r
        spread[spread < SPANNED] = np.nan
        value += (own_j * (k_in_j - r * own_k) + j_in_k * (own_k - r * k_in_j)) / spread
        first = base_j + (own_j**2 + j_in_k * (j_in_k - 2 * r * own_j)) / spread
        if pairs.first is pairs.second:
            return InverseEntries(value, np.sqrt(first) * np.sqrt(first).T)
        second = base_k + (own_k**2 + k_in_j * (k_in_j - 2 * r * own_k)) / spread
        return InverseEntries(value, np.sqrt(first * second))

    def n_added(self, pairs: Pairs) -> Indices:
        """Return how many of each pair's nodes are not in the conditioning set already."""
        return np.add(*pairs.ends(1 - self._spanned.astype(int)))

    def residuals(self, rows: Floats, variables: Floats) -> Floats:
        """Return the part of each node that its tests rest on, for rows and their variables.

        On the rows that were regressed, the columns have unit length. Collinear nodes get zeros.
        """
        through, direct = self._filter_parts
        result = variables @ through.astype(variables.dtype)
        result += rows * direct.astype(rows.dtype)
        return result

    def filters(self) -> Floats:
        """Return the matrix F that turns rows into their `residuals`."""
        return self._filters

    def filtered_beside(self, other: Self, rows: Floats) -> tuple[Floats, Floats]:
        """Return `filtered` rows of two regressions on one conditioning set."""
        if not self._few_variables:
            return self.filtered(rows), other.filtered(rows)
        variables = rows @ self._basis.T.astype(rows.dtype)
        return self.residuals(rows, variables), other.residuals(rows, variables)

    def filtered(self, rows: Floats) -> Floats:
        """Return `rows` @ F, through the variables if they are few."""
        if self._few_variables:
            return self.residuals(rows, rows @ self._basis.T.astype(rows.dtype))
        return rows @ self._filters.astype(rows.dtype)

    def residual_squares(self, grams: Floats) -> Floats:
        """Return the diagonal of FᵀGF for each of some Gram matrices G."""
        if not self._few_variables:
            filters = self._filters.astype(grams.dtype)
            return np.einsum("sij,ij->sj", grams @ filters, filters).astype(float)
        basis, through, direct = (p.astype(grams.dtype) for p in (self._basis, *self._filter_parts))
        cross = basis @ grams
        inner = np.einsum("sij,ij->sj", cross @ basis.T @ through + 2 * direct * cross, through)
        return (inner + direct**2 * np.einsum("sjj->sj", grams)).astype(float)

    @property
    def _few_variables(self) -> bool:
        return 2 * len(self._basis) < len(self.diagonal)

    @cached_property
    def _filter_parts(self) -> tuple[Floats, Floats]:
        """Return T and d, where F = basis T + diag(d)."""
        length = self.diagonal**-0.5
        direct = np.nan_to_num(self._own * self._unit * length)
        return self._readout * np.nan_to_num(length) - self._slopes * direct, direct

    @cached_property
    def _filters(self) -> Floats:
        through, direct = self._filter_parts
        return self._basis.T @ through + np.diag(direct)

    def orthonormal(self, variables: Floats) -> Floats:
        """Return an orthonormal basis for the variables of the rows that were regressed."""
        return variables @ np.linalg.cholesky(self._inverse)

    def first_order_factors(self, rows: Floats, nodes: slice, *, left: bool) -> Floats:
        """Return columns whose products, left with right, are partial correlations or a bit more.

        They leave out only terms that are products of three small quantities.
        """
        length = np.nan_to_num(self.diagonal[nodes] ** -0.5)
        direct = np.nan_to_num(self._own * self._unit)[nodes]
        through: Floats
        if left:
            through = self._readout[:, nodes] - self._slopes[:, nodes] * direct
        else:
            through = self._cross[:, nodes] * direct - self._basis[:, nodes]
        factors = np.empty((len(rows) + len(through), len(length)), np.float32, order="F")
        np.multiply(rows[:, nodes], direct * length, out=factors[: len(rows)])
        # Both sides in whitened variables, so that their columns are of similar length.
        root = np.linalg.cholesky(self._inverse)
        through = np.linalg.solve(root, through) if left else root.T @ through
        factors[len(rows) :] = through * length
        return factors


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)
