"""The de-biased cross block, Θᵘ = Θ̂ − M (S Θ̂ D + S − D) Pᵀ, and three forms of its variance.

`left` holds the rows of M for the first subject's regions, and `right` the rows of P for the
second's, each as wide as S. Every variance is that of √n Θᵘ. The estimate and the first form of its
variance are those of Ma, Lu and Liu (arXiv 1709.07036); the other two follow from the same error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intersubject.arrays import Floats


def block_diagonal(covariance: Floats, width: int) -> Floats:
    """Return D: `covariance` with zeros between its first `width` columns and the rest."""
    within = covariance.copy()
    within[:width, width:] = within[width:, :width] = 0
    return within


def equation_residual(theta: Floats, covariance: Floats, width: int) -> Floats:
    """Return S Θ D + S − D, which is zero at the population values."""
    within = block_diagonal(covariance, width)
    return covariance @ theta @ within + covariance - within


@dataclass(frozen=True, eq=False)
class Chord:
    """An estimate Θ̂, the covariance S that it came from, and the rows that de-bias it.

    The leading error of entry (j, k) is, up to a constant, the mean over rows x of
    (m·x)(u·x) − (v·x)(p·x), with
    u = (I + Θ̂ D) p and v the second subject's part of (I − Θ̂ S) m.
    """

    theta: Floats
    covariance: Floats
    left: Floats
    right: Floats

    def estimate(self) -> Floats:
        """Return the cross block of Θᵘ."""
        width = self._width
        residual = equation_residual(self.theta, self.covariance, width)
        return self.theta[:width, width:] - self.left @ residual @ self.right.T

    def precision_scale(self) -> Floats:
        """Return an estimate of √(ω_jj ω_kk), which turns an entry into a partial correlation."""
        m, p, _, _ = self._forms
        width = self._width
        # Ω = Θ + D⁻¹, and P stands for D⁻¹.
        first = np.diag(m)
        second = np.diag(p, width) + np.diag(self.theta)[width:]
        product = np.outer(first, second)
        return np.sqrt(np.where(product > 0, product, np.nan))

    def paper_variance(self) -> Floats:
        """Return the paper's ξ², which can be negative.

        ξ² = (m S m)(u D p) + (m D p)² − (m S p)² − (v S v)(p D p)
        """
        m, p, u, v = self._forms
        m_with_p = m @ self._within @ p.T
        return (
            np.outer(self._paired(m, m), np.sum(u * (p @ self._within), axis=1))
            + m_with_p**2
            - self._crossed(m, p) ** 2
            - np.outer(self._paired(v, v), self._paired(p, p))
        )

    def gaussian_variance(self) -> Floats:
        """Return the variance of the leading error for Gaussian rows of covariance S.

        By Isserlis' theorem it is (m S m)(u S u) + (m S u)² + (v S v)(p S p) + (v S p)²
        − 2 (m S v)(u S p) − 2 (m S p)(v S u).
        """
        m, p, u, v = self._forms
        paired, crossed = self._paired, self._crossed
        return (
            np.outer(paired(m, m), paired(u, u))
            + crossed(m, u) ** 2
            + np.outer(paired(v, v), paired(p, p))
            + crossed(v, p) ** 2
            - 2 * np.outer(paired(m, v), paired(u, p))
            - 2 * crossed(m, p) * crossed(v, u)
        )

    def empirical_variance(self, rows: Floats) -> Floats:
        """Return the mean square of the leading error's terms over the `rows` that gave S.

        The terms are not centred, because that would fatten the tails under the null. At a true
        edge this adds about θ², much as scaling the columns adds to the real variance.
        """
        m, p, u, v = (rows @ form.T for form in self._forms)
        squares = (m**2).T @ u**2 - 2 * (m * v).T @ (u * p) + (v**2).T @ p**2
        return squares / len(rows)

    @property
    def _width(self) -> int:
        return len(self.left)

    @cached_property
    def _within(self) -> Floats:
        return block_diagonal(self.covariance, self._width)

    @cached_property
    def _forms(self) -> tuple[Floats, Floats, Floats, Floats]:
        u = self.right + self.right @ self._within @ self.theta
        v = self.left - self.left @ self.covariance @ self.theta
        v[:, : self._width] = 0
        return self.left, self.right, u, v

    def _paired(self, first: Floats, second: Floats) -> Floats:
        return np.sum(first @ self.covariance * second, axis=1)

    def _crossed(self, first: Floats, second: Floats) -> Floats:
        return first @ self.covariance @ second.T
