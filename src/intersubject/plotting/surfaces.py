"""Lateral and medial views of the inflated cortex."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from intersubject.arrays import Floats
from intersubject.geometry import Surfaces
from intersubject.geometry.meshes import HEMISPHERES, Mesh
from intersubject.plotting.style import MUTED, SMALL

_CORTEX_GREY = 0.85
_CELL = (1.06, 0.75)
"""The room for one view, in lengths of the hemisphere."""


def draw_surfaces(ax: Axes, space: Surfaces, values: Floats, scale: ScalarMappable) -> None:
    """Colour a value a vertex: a column for each hemisphere, with its lateral view on top."""
    parts = [part for part in space.split(np.arange(space.size)) if part[0].mesh()]
    for column, (structure, inside, vertices) in enumerate(sorted(parts, key=lambda p: p[0].name)):
        mesh, side = structure.mesh(inflated=True), HEMISPHERES[structure.name]
        assert mesh is not None
        colours = np.full((structure.n_vertices, 3), _CORTEX_GREY)
        known = np.isfinite(values[inside])
        colours[vertices[known]] = scale.to_rgba(values[inside][known])[:, :3]
        outside = -1 if side == "L" else 1
        for row, viewer in enumerate((outside, -outside)):
            ax.add_collection(_view(mesh, colours, viewer, np.multiply((column, -row), _CELL)))
        ax.text(column * _CELL[0], _CELL[1] / 2, side, ha="center", fontsize=SMALL, color=MUTED)
    ax.set(xlim=(-0.53, len(parts) * _CELL[0] - 0.53), ylim=(-1.5 * _CELL[1], 0.6 * _CELL[1]))
    ax.set_aspect("equal")


def _view(mesh: Mesh, colours: Floats, viewer: int, centre: Floats) -> PolyCollection:
    """Return the triangles that face a `viewer` on the left (-1) or right (1), the nearest last."""
    points = mesh.coordinates - (mesh.coordinates.min(axis=0) + mesh.coordinates.max(axis=0)) / 2
    corners = (points / np.ptp(points[:, 1]))[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = viewer * normals[:, 0] / np.linalg.norm(normals, axis=1)
    seen = np.flatnonzero(facing > 0)
    seen = seen[np.argsort(viewer * corners[seen, :, 0].sum(axis=1))]
    shaded = colours[mesh.triangles[seen, 0]] * (0.6 + 0.4 * facing[seen, np.newaxis])
    outlines = corners[seen, :, 1:] * (viewer, 1) + centre
    return PolyCollection(outlines, facecolors=shaded, lw=0, antialiased=False, rasterized=True)
