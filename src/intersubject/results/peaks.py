"""The table of clusters and peaks that goes with a map of significant voxels or vertices."""

import numpy as np
import pandas as pd

from intersubject.arrays import Floats, Indices
from intersubject.geometry import Geometry, Grid
from intersubject.results.edges import Edges
from intersubject.thresholds.maps import PEAK_DISTANCE, PEAKS_A_CLUSTER


def peak_table(test: Edges, geometry: Geometry | None) -> pd.DataFrame | None:
    """List each connected set of significant points of one sign, largest first, with its peaks.

    A peak is a point whose effect is at least that of its significant neighbours. The table only
    describes the map: points were tested one by one, and a cluster's size has no p-value.

    Returns:
        None unless the test is of single voxels or vertices whose neighbours are known.
    """
    from scipy.sparse.csgraph import connected_components

    per_point = test.regions_b is None and not test.statistics.axes
    if geometry is None or not geometry.pointwise or not per_point:
        return None
    column = test.record.effect.column
    found = test.head(test.n_significant)[["region", column, "z", "p", "q"]]
    found = found.iloc[np.argsort(-found[column].abs().to_numpy(), kind="stable")]
    if (touching := geometry.touching(list(found["region"]))) is None:
        return None
    signs, links = np.sign(found[column].to_numpy()), touching.tocoo()
    links.data = signs[links.row] == signs[links.col]
    links.eliminate_zeros()
    clusters = connected_components(links, directed=False)[1]
    # The strongest point comes first, so a peak has no neighbour before it.
    summits = np.setdiff1d(np.arange(len(found)), links.row[links.col < links.row])
    places = geometry.table().reindex(found["region"]).reset_index(drop=True)
    positions, sizes = places[["x", "y", "z"]].to_numpy(), np.bincount(clusters)
    within = pd.Series(summits).groupby(clusters[summits]).indices
    ranked = np.argsort(-sizes, kind="stable")
    peaks = [_spread_out(summits[within[cluster]], positions) for cluster in ranked]
    rows = np.array([row for own in peaks for row in own], int)

    table = pd.DataFrame({"cluster": np.argsort(ranked)[clusters[rows]] + 1})
    table[geometry.unit] = sizes[clusters[rows]]
    if isinstance(geometry.space, Grid):
        voxel = abs(np.linalg.det(geometry.space.affine[:3, :3]))
        table["volume_mm3"] = np.round(table[geometry.unit] * voxel, 3)
    places = places.rename(columns={axis: f"{axis}_mm" for axis in "xyz"})
    details = (part.iloc[rows].reset_index(drop=True) for part in (places, found))
    return pd.concat([table, *details], axis=1)


def _spread_out(summits: Indices, positions: Floats) -> list[int]:
    peaks: list[int] = []
    while len(summits) and len(peaks) < PEAKS_A_CLUSTER:
        peaks.append(int(summits[0]))
        distances = np.linalg.norm(positions[summits] - positions[summits[0]], axis=1)
        summits = summits[distances >= PEAK_DISTANCE]
    return peaks
