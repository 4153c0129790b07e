"""Divide a brain's voxels or vertices into small connected patches, without looking at data."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from intersubject.arrays import Floats, Indices
from intersubject.thresholds.maps import MOST_PATCHES, PATCH_GROWTH, SMALLEST_ISLAND


def patch_numbers(positions: Floats, touching: sparse.csr_array) -> Indices:
    """Number each point's patch from 0, or give it -1 if it lies on a small island.

    A patch is a connected part of a cube, and the cubes are about the smallest that give no more
    than `MOST_PATCHES`.

    Args:
        positions: Point × 3, in mm.
        touching: Which points are neighbours.
    """
    islands = connected_components(touching, directed=False)[1]
    sizes = np.bincount(islands)
    kept = np.flatnonzero(sizes[islands] >= min(SMALLEST_ISLAND * len(islands), sizes.max()))
    first, second = touching[kept][:, kept].nonzero()
    positions, patches = positions[kept], np.arange(len(kept))
    if len(kept) > MOST_PATCHES:
        spacing = np.median(np.linalg.norm(positions[first] - positions[second], axis=1))
        # From half a voxel outside, so that no centre lies on the face of a cube.
        offsets = (positions - positions.min(axis=0)) / spacing + 0.5
        side = 1
        while patches.max() >= MOST_PATCHES:
            side = max(side + 1, round(side * PATCH_GROWTH))
            cubes = pd.factorize((offsets // side) @ [1, 2**10, 2**20])[0]
            same = cubes[first] == cubes[second]
            links = sparse.coo_array((same[same], (first[same], second[same])), (len(kept),) * 2)
            patches = connected_components(links, directed=False)[1]
    numbers = np.full(len(islands), -1)
    numbers[kept] = patches
    return numbers
