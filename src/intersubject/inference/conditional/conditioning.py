"""What a test conditions on: active regions, and each subject's leading principal components."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from intersubject.arrays import Flags, Floats, Indices
from intersubject.thresholds.conditional import (
    DIFFUSE_LOADING,
    EMPTIED_GAP,
    MOST_EMPTIED,
    NO_VARIANCE,
)
from intersubject.whitening.axes import Axes, principal_axes


class RegionAxes:
    """The regions of one subject, or of a group's subjects pooled.

    Attributes:
        axes: Their principal axes.
        root: A matrix with few rows whose columns have their covariance, up to a factor.
    """

    def __init__(self, subjects: Sequence[Floats], gram: Floats | None = None) -> None:
        self.axes = principal_axes(subjects, gram)
        self.width, n_axes = self.axes.directions.shape
        if n_axes == self.width:
            self.root = (self.axes.directions * np.sqrt(self.axes.variances)).T
        else:
            self.root = np.concatenate(subjects)


@dataclass(frozen=True, eq=False)
class Conditioning:
    """A set of variables, each a combination of one subject's own regions.

    Attributes:
        basis: Node × variable, orthonormal. Nodes are all sides' regions, side after side.
        active: Which nodes are among the variables themselves.
    """

    basis: Floats
    active: Flags

    @classmethod
    def of(cls, sides: Sequence[RegionAxes], nodes: Indices, n_components: Sequence[int]) -> Self:
        """Condition on `nodes` and on as many leading components of each side as asked."""
        widths = [side.width for side in sides]
        active = np.zeros(sum(widths), bool)
        active[nodes] = True
        bases = []
        parts = np.split(active, np.cumsum(widths)[:-1])
        for side, part, count in zip(sides, parts, n_components, strict=True):
            part |= part.sum() + count >= side.width
            bases.append(_without_emptied(_basis(side.axes, part, count), side.root))
        return cls(linalg.block_diag(*bases), active)

    def with_common(self, side: RegionAxes, loadings: Floats) -> "Conditioning":
        """Return this set for one side's regions once a signal with these loadings is added."""
        basis = linalg.orth(np.c_[self.basis, np.eye(side.width)[:, self.active], loadings])
        root = np.vstack([side.root, np.linalg.norm(side.root) * loadings.T])
        return Conditioning(_without_emptied(basis, root), self.active)

    @property
    def size(self) -> int:
        """The number of variables."""
        return self.basis.shape[1]


def _basis(axes: Axes, active: Flags, n_components: int) -> Floats:
    loadings = np.where(active[:, None], 0, axes.directions[:, :n_components])
    sizes, mixes = np.linalg.eigh(loadings.T @ loadings)
    guard = loadings @ (mixes[:, sizes > NO_VARIANCE] / np.sqrt(sizes[sizes > NO_VARIANCE]))
    own = np.zeros((len(active), active.sum()))
    own[active, np.arange(own.shape[1])] = 1
    return np.hstack([own, guard])


def _without_emptied(basis: Floats, root: Floats) -> Floats:
    """Leave out combinations of the variables that have no variance.

    Those come from collinear regions, an average reference or global-signal regression. Dividing
    by their variance would bury every edge under one shared error.
    """
    if not basis.size:
        return basis
    scores = (root @ basis.astype(root.dtype)).astype(float)
    variances, vectors = np.linalg.eigh(scores.T @ scores)
    empty = int(np.count_nonzero(variances <= NO_VARIANCE * variances.mean()))
    for count in range(empty + 1, min(empty + MOST_EMPTIED, len(variances) - 1) + 1):
        if ((basis @ vectors[:, count - 1]) ** 2).max() > DIFFUSE_LOADING:
            break
        if EMPTIED_GAP * variances[count - 1] < variances[count]:
            empty = count
    return basis @ vectors[:, empty:]
