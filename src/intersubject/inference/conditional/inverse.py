"""A group's Gram matrix, inverted under a conditioning set."""

from functools import cached_property

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.pairs import Block
from intersubject.inference.conditional.regression import Regression


class Inverse:
    """For every two regions, the inverse of a Gram matrix over them and the conditioning set.

    Attributes:
        gram: The matrix.
        regression: The regression on the conditioning set.
    """

    def __init__(self, gram: Floats, conditioning: Conditioning) -> None:
        self.gram, self.regression = gram, Regression.of(gram, conditioning)

    @cached_property
    def entries(self) -> Floats:
        """Two matrices: each pair's entry ω_jk, and its scale √(ω_jj ω_kk)."""
        nodes = np.arange(len(self.gram))
        entries = np.array(self.regression.entries(Block(nodes, nodes), self.gram))
        entries[:, nodes, nodes] = self.regression.diagonal
        return entries

    @cached_property
    def partial(self) -> Floats:
        """The partial correlations −ω_jk / √(ω_jj ω_kk), with −1 on the diagonal."""
        return -self.entries[0] / self.entries[1]

    @cached_property
    def filters(self) -> Floats:
        """The matrix F that turns rows into residuals. FᵀGF has a unit diagonal."""
        return self.regression.filters()

    @cached_property
    def residual_correlation(self) -> Floats:
        """FᵀGF. It is −`partial` between active regions, and near +`partial` between others."""
        return self.regression.filtered(self.regression.filtered(self.gram).T)
