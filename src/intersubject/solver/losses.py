"""How badly an estimate Θ fits the covariance S′ of rows that it has not seen.

D′ is the block diagonal of S′.
"""

import numpy as np
from scipy import sparse

from intersubject.moments.sources import Covariance
from intersubject.solver.determinant import RootForm, group_blocks
from intersubject.solver.sparsity import restricted, used_nodes


def likelihood_loss(theta: sparse.csr_array, held_out: Covariance) -> float:
    """Return tr(Θ S′) − logdet(I + D′ Θ): zero for the empty graph, and +∞ outside the domain."""
    used = used_nodes(theta)
    if not len(used):
        return 0.0
    small, covariance = restricted(theta, used), held_out.block(used, used)
    logdet, _ = RootForm(covariance, group_blocks(held_out.groups[used])).factor(small)
    return float(np.vdot(small, covariance)) - logdet


def equation_loss(theta: sparse.csr_array, held_out: Covariance) -> float:
    """Return ‖S′ Θ D′ + S′ − D′‖_F, the rule of Ma, Lu and Liu. It is zero at the true values."""
    groups, used = held_out.groups, used_nodes(theta)
    nodes = np.arange(len(groups))
    right = theta[used][:, used] @ (held_out.block(used, nodes) * (groups[used, None] == groups))
    total = 0.0
    for rows in np.array_split(nodes, len(nodes) // 512 + 1):
        strip = held_out.block(rows, nodes)
        residual = strip[:, used] @ right + strip * (groups[rows, None] != groups)
        total += float(np.vdot(residual, residual))
    return total**0.5
