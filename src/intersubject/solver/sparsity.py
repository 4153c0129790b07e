"""Between a sparse Θ on all nodes and a dense one on a few, far faster than SciPy's indexing."""

import numpy as np
from scipy import sparse

from intersubject.arrays import Floats, Indices


def as_sparse(matrix: Floats) -> sparse.csr_array:
    """Return a square matrix in sparse form."""
    size, support = len(matrix), np.flatnonzero(matrix != 0)
    starts = np.searchsorted(support, size * np.arange(size + 1))
    return sparse.csr_array((matrix.flat[support], support % size, starts), shape=matrix.shape)


def used_nodes(theta: sparse.csr_array) -> Indices:
    """Return the nodes whose row of Θ is not all zero."""
    return np.flatnonzero(np.diff(theta.indptr))


def cross_edges(theta: sparse.csr_array, groups: Indices) -> tuple[Indices, Indices]:
    """Return the two ends of each edge between groups, with the lower node first."""
    rows = np.repeat(np.arange(len(groups)), np.diff(theta.indptr))
    between = (groups[rows] != groups[theta.indices]) & (rows < theta.indices)
    return rows[between], theta.indices[between].astype(np.intp)


def restricted(theta: sparse.csr_array, nodes: Indices) -> Floats:
    """Return Θ among `nodes` as a dense matrix. They are sorted, and include all that it uses."""
    dense = np.zeros((len(nodes), len(nodes)))
    rows = np.repeat(np.arange(len(nodes)), np.diff(theta.indptr)[nodes])
    dense[rows, np.searchsorted(nodes, theta.indices)] = theta.data
    return dense


def embedded(dense: Floats, nodes: Indices, size: int) -> sparse.csr_array:
    """Undo `restricted`, for `size` nodes in all."""
    small = as_sparse(dense)
    starts = small.indptr[np.searchsorted(nodes, np.arange(size + 1))]
    return sparse.csr_array((small.data, nodes[small.indices], starts), shape=(size, size))
