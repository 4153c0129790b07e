"""Which regions belong together, and how many clusters a recording can support."""

import warnings

import numpy as np
from scipy import sparse

from intersubject.arrays import Floats, Indices, canonical_order
from intersubject.memory import require_memory
from intersubject.study.scores import zscores
from intersubject.study.study import Study
from intersubject.thresholds import resolution as limits


def automatic_resolution(study: Study, n_independent_rows: int) -> int | None:
    """Return how many clusters to analyse, or None if the regions will do as they are.

    Regions are too many if each has under three independent rows; then there is one cluster for
    every four rows, up to 50. They are too collinear if half the eigenvalues of their correlation
    matrix are under 0.05; then there are also no more clusters than eigenvalues above 1 (Kaiser's
    rule). Only correlations within subjects are used, so the choice owes nothing to any test.
    """
    n_regions = len(study.regions[0])
    count = min(n_independent_rows // limits.ROWS_A_CLUSTER, limits.MOST_CLUSTERS, n_regions // 2)
    if count < limits.FEWEST_CLUSTERS or len(set(study.regions)) > 1:
        return None
    rows = pooled_rows(study, slice(None, None, -(-n_regions // limits.PROBED_REGIONS)))
    rows = rows[:, rows.any(axis=0)]
    count = min(count, rows.shape[1] // 2)
    if count < limits.FEWEST_CLUSTERS:
        return None
    gram = rows.T @ rows if len(rows) >= rows.shape[1] else rows @ rows.T
    variances = np.linalg.eigvalsh(gram.astype(float))
    if np.median(variances) < limits.COLLINEAR_VARIANCE:
        return min(count, max(int((variances > 1).sum()), limits.FEWEST_COLLINEAR_CLUSTERS))
    return count if limits.ROWS_A_REGION * n_regions > n_independent_rows else None


def pooled_rows(study: Study, columns: slice = slice(None)) -> Floats:
    """Return rows from all subjects, whose Gram matrix is the mean correlation within subjects.

    A region that nobody has is a column of zeros.
    """
    stride = -(-len(study.data) * sum(study.run_lengths) // limits.POOLED_ROWS)
    parts = [
        zscores(study.data[subject][:, columns], study.run_lengths)
        .values[place % stride :: stride]
        .copy()
        for place, subject in enumerate(canonical_order(study.data))
    ]
    rows = np.concatenate(parts)
    lengths = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    rows /= np.where(lengths > 0, lengths, 1)
    return rows


def ward_clusters(rows: Floats, count: int, adjacency: sparse.csr_array | None) -> Indices:
    """Label each column with its cluster, by Ward's (1963) method.

    The columns have unit length, so the squared distance of two is 2 (1 − r). Given an
    `adjacency`, only clusters that touch are merged, as far as the mask is connected.
    """
    if adjacency is not None:
        from sklearn.cluster import AgglomerativeClustering

        with warnings.catch_warnings():
            # A mask may have islands, which are then joined at their most similar voxels.
            warnings.filterwarnings("ignore", "the number of connected components")
            return AgglomerativeClustering(count, connectivity=adjacency).fit_predict(rows.T)

    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    require_memory(16 * rows.shape[1] ** 2, "Clustering regions that have no known neighbours")
    correlations = squareform(rows.T @ rows, checks=False)
    tree = hierarchy.linkage(np.sqrt((2 - 2 * correlations).clip(0)), "ward")
    # Cutting by the order of merges gives exactly `count` clusters, even where heights tie.
    order = np.arange(len(tree), dtype=float)
    return hierarchy.fcluster(tree, count, "maxclust_monocrit", monocrit=order)
