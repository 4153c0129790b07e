"""Filled maps of regions' values, on slices of a volume or on the cortical surface."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.geometry import Geometry, Grid
from intersubject.geometry.meshes import KNOWN_MESHES
from intersubject.plotting.slices import draw_slices
from intersubject.plotting.style import add_colourbar, prepare, say_empty, signed_scale
from intersubject.plotting.surfaces import draw_surfaces
from intersubject.results.bundle import Results
from intersubject.results.maps import LABELS, named_map

_SCALE_PERCENTILE = 99.5


def plot_map(
    results: Results, name: str = "z", *, significant_only: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw a statistic of each voxel, vertex or parcel on slices or on inflated surfaces.

    Args:
        results: An analysis of images.
        name: Any map that `Analysis.to_image` takes.
        significant_only: Whether to colour only the regions that pass the main test.
        ax: The axes to draw on.

    Raises:
        InputError: If there is no such map, or the surface's mesh is not a standard one.
    """
    values = named_map(results, name)
    if significant_only:
        values = values.where(named_map(results, "significant") == 1)
    assert results.geometry is not None
    effect = results.edges.record.effect
    label = effect.name if values.name == effect.column else str(values.name)
    return draw_map(results.geometry, values, None if name == LABELS else label, ax=ax)


def can_draw(geometry: Geometry | None) -> bool:
    """Whether a geometry is a volume, or has a hemisphere whose mesh is known."""
    if geometry is None:
        return False
    return isinstance(geometry.space, Grid) or any(s.mesh() for s in geometry.space.structures)


def draw_map(geometry: Geometry, values: pd.Series, label: str | None, *, ax: Axes | None) -> Axes:
    """Draw the regions' values, with a colour bar. With no `label`, colours tell them apart."""
    if not can_draw(geometry):
        raise InputError(f"only {KNOWN_MESHES} surfaces can be drawn; open the map in a viewer")
    ax = prepare(ax, (7, 4))
    ax.set_axis_off()
    numbers = values.to_numpy(float)
    scale = _distinct_colours(len(numbers)) if label is None else _scale(numbers)
    points = geometry.spread(list(values.index), numbers)[0]
    space: Any = geometry.space
    if isinstance(space, Grid):
        draw_slices(ax, space, points, geometry.points, scale)
    else:
        draw_surfaces(ax, space, points, scale)
    if np.isnan(numbers).all():
        say_empty(ax, "Nothing to show")
    elif label is not None:
        add_colourbar(ax, scale, label.replace("_", " "), width=0.02)
    return ax


def _scale(values: Floats) -> ScalarMappable:
    """Values that are all but never negative get the warm half of the signed scale."""
    scale = signed_scale(values[values != 0], _SCALE_PERCENTILE)
    limit = scale.get_clim()[1]
    if (values < -0.1 * limit).any():
        return scale
    return ScalarMappable(Normalize(0, limit), "YlOrRd")


def _distinct_colours(count: int) -> ScalarMappable:
    palette = np.vstack([colormaps[name](np.arange(20)) for name in ("tab20", "tab20b", "tab20c")])
    palette = palette[np.ptp(palette[:, :3], axis=1) > 0]  # Grey is the background.
    colours = ListedColormap(palette[np.arange(count) * 5 % len(palette)])
    return ScalarMappable(Normalize(0.5, count + 0.5), colours)
