"""Which regions belong together, and how many clusters a recording can support."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from intersubject.arrays import Flags, Floats, Indices, canonical_order
from intersubject.memory import require_memory
from intersubject.study.scores import zscores
from intersubject.study.study import Study
from intersubject.thresholds import resolution as limits


def automatic_resolution(study: Study, n_independent_rows: int) -> int | None:
    """Return how many clusters to analyse, or None if the regions will do as they are.

    Regions are too many if each has under three independent rows; then there is one cluster for
    every five rows, up to 50. They are too collinear if half the eigenvalues of their correlation
    matrix are under 0.05; then there are also no more clusters than the components that hold 90% of
    their variance. Only correlations within subjects are used, so no test has a say.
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
        shares = np.cumsum(variances[::-1]) / variances.sum()
        needed = int(np.searchsorted(shares, limits.COLLINEAR_SHARE)) + 1
        return min(count, max(needed, limits.FEWEST_COLLINEAR_CLUSTERS))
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
    `adjacency`, only clusters that touch are merged, unless the mask is mostly specks.
    """
    if adjacency is not None:
        parts = csgraph.connected_components(adjacency)[1]
        large = np.bincount(parts)[parts] >= limits.SMALLEST_ISLAND * len(parts) / count
        if large.mean() > 0.5:
            return _connected_clusters(rows, count, adjacency, parts, large)

    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    require_memory(16 * rows.shape[1] ** 2, "Clustering regions that have no known neighbours")
    correlations = squareform(rows.T @ rows, checks=False)
    tree = hierarchy.linkage(np.sqrt((2 - 2 * correlations).clip(0)), "ward")
    # Cutting by the order of merges gives exactly `count` clusters, even where heights tie.
    order = np.arange(len(tree), dtype=float)
    return hierarchy.fcluster(tree, count, "maxclust_monocrit", monocrit=order)


def _connected_clusters(
    rows: Floats, count: int, adjacency: sparse.csr_array, parts: Indices, large: Flags
) -> Indices:
    """Keep the `large` parts of a mask apart, such as hemispheres. A speck joins its likeliest."""
    from sklearn.cluster import AgglomerativeClustering

    firsts = np.unique(parts, return_index=True)[1]
    specks, anchors = firsts[~large[firsts]], firsts[large[firsts]]
    hosts = np.flatnonzero(large)[(rows[:, specks].T @ rows)[:, large].argmax(axis=1)]
    # scikit-learn would link the parts itself, but every one with every other.
    ends = np.r_[specks, anchors[1:]], np.r_[hosts, anchors[:-1]]
    links = sparse.csr_array((np.ones(len(ends[0]), bool), ends), adjacency.shape)
    homes = np.arange(len(firsts))
    homes[parts[specks]] = parts[hosts]
    # No distance within a part comes near this feature's, so merges between parts are the last.
    rows = np.vstack([rows, (len(parts) * homes[parts]).astype(rows.dtype)])
    return AgglomerativeClustering(count, connectivity=adjacency + links).fit_predict(rows.T)
