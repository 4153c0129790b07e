"""Turn a geometry into JSON and plain arrays for a results archive, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from intersubject.geometry.base import Geometry
from intersubject.geometry.grid import Grid
from intersubject.geometry.surfaces import Structure, Surfaces


def pack_geometry(geometry: Geometry) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a description that JSON can hold, and plain arrays by name."""
    space = geometry.space
    grid = space if isinstance(space, Grid) else space.volume
    description: dict[str, Any] = {
        "from_atlas": geometry.from_atlas,
        "format": "nifti" if isinstance(space, Grid) else space.format,
        "grid": grid and [list(map(int, grid.shape)), grid.affine.tolist(), grid.code],
    }
    arrays = {
        "names": np.array(geometry.names),
        "points": geometry.points,
        "owners": geometry.owners,
    }
    if isinstance(space, Surfaces):
        description["structures"] = [[part.name, part.n_vertices] for part in space.structures]
        arrays |= {f"structure{i}": part.indices for i, part in enumerate(space.structures)}
    return description, arrays


def unpack_geometry(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Geometry:
    """Undo `pack_geometry`."""
    space: Any = None
    if description["grid"]:
        shape, affine, code = description["grid"]
        space = Grid(tuple(shape), np.array(affine, float), code)
    if description["format"] != "nifti":
        structures = tuple(
            Structure(name, arrays[f"structure{i}"], n_vertices)
            for i, (name, n_vertices) in enumerate(description["structures"])
        )
        space = Surfaces(structures, space, description["format"])
    names, from_atlas = tuple(arrays["names"].tolist()), description["from_atlas"]
    return Geometry(space, names, arrays["points"], arrays["owners"], from_atlas)
