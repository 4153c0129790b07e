"""Hide the mark of a signal that was subtracted from every region.

Global-signal regression and an average reference subtract β wᵀx from the regions x. That turns a
diagonal D into D − β (Dw)ᵀ − (Dw) βᵀ + (wᵀDw) ββᵀ, in which independent sources correlate. Adding
far larger signals along Dw and along the ones, which β is near, to both C_m and C_r hides those
terms. In the limit, both are inverted on the contrasts orthogonal to them.
"""

from typing import NamedTuple, Self

import numpy as np

from intersubject.arrays import Floats
from intersubject.moments.group import GroupMoments
from intersubject.thresholds import group as limits
from intersubject.thresholds.conditional import NO_VARIANCE


class CommonSignal(NamedTuple):
    """What must be hidden.

    Attributes:
        loadings: Region × signal, orthonormal. There are none if nothing was subtracted.
        fatal: Whether something was, from so few regions that nothing is left to test.
    """

    loadings: Floats
    fatal: bool = False

    @classmethod
    def of(cls, moments: GroupMoments) -> Self:
        """Look at C_r⁻¹1. A subtracted signal has almost no variance, so its w dominates that."""
        width, noise = len(moments.noise), moments.noise / np.diag(moments.noise).mean()
        removed = np.linalg.solve(noise + NO_VARIANCE * np.eye(width), np.ones(width))
        if width < limits.FEWEST_REFERENCED or removed.mean() < limits.REFERENCED_PRECISION:
            return cls(np.empty((width, 0)), bool(removed.mean() > limits.SURELY_REFERENCED))
        loadings = np.c_[np.ones(width), np.diag(moments.signal).clip(0) * removed]
        return cls(np.linalg.qr(loadings[:, : 1 + (width >= 2 * limits.FEWEST_REFERENCED)])[0])

    @property
    def found(self) -> bool:
        """Whether a signal seems to have been subtracted."""
        return bool(self.loadings.size)

    def gram(self, noise: Floats) -> Floats:
        """Return the Gram matrix of the added signals, on the scale of the noise's."""
        return limits.COMMON_VARIANCE * np.trace(noise) * self.loadings @ self.loadings.T

    def largest_remainder(self, filters: Floats, signal: Floats) -> Floats:
        """Return the most that (wᵀDw) ββᵀ can still add to each coupling, where β is uneven."""
        reach = np.linalg.norm(filters, axis=0) * np.sqrt(signal.mean() / len(signal))
        return limits.LARGEST_LOADINGS * np.outer(reach, reach) * self.found
