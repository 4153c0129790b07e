"""How badly an estimate Θ fits the covariance of rows that it has not seen."""

import numpy as np
from scipy import sparse

from intersubject.moments.sources import Covariance
from intersubject.solver.determinant import RootForm, group_blocks


def likelihood_loss(theta: sparse.csr_array, source: Covariance) -> float:
    """Return tr(Θ S) − logdet(I + D Θ): zero for the empty graph, and +∞ outside the domain."""
    used = np.flatnonzero(np.diff(theta.indptr))
    if not len(used):
        return 0.0
    small = theta[used][:, used].toarray()
    covariance, groups = source.block(used, used), source.groups[used]
    logdet, _ = RootForm(covariance, group_blocks(groups)).factor(small)
    return float(np.vdot(small, covariance)) - logdet


def equation_loss(theta: sparse.csr_array, source: Covariance) -> float:
    """Return ‖S Θ D + S − D‖_F, the error in the equation that the true Θ solves."""
    groups, used = source.groups, np.flatnonzero(np.diff(theta.indptr))
    nodes = np.arange(len(groups))
    right = theta[used][:, used] @ (source.block(used, nodes) * (groups[used, None] == groups))
    total = 0.0
    for rows in np.array_split(nodes, len(nodes) // 512 + 1):
        strip = source.block(rows, nodes)
        residual = strip[:, used] @ right + strip * (groups[rows, None] != groups)
        total += float(np.vdot(residual, residual))
    return total**0.5
