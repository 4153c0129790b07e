"""Edges and regional values on a glass brain, from MNI coordinates."""

import json
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.plotting import style
from intersubject.plotting.view import Source, View

MOST_EDGES = 150
_MOST_POINTS, _LEVELS = 2000, 24
_STROKES = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}


class _Projection(NamedTuple):
    drawing: str
    axes: list[int]
    low: tuple[float, float]  # The corners of the brain in this view, in millimetres.
    high: tuple[float, float]
    shift: tuple[float, float]  # Where the view goes on the axes.
    marks: str

    def place(self, coordinates: Floats) -> Floats:
        return coordinates[..., self.axes] + self.shift


_PROJECTIONS = (
    _Projection("back", [0, 2], (-73, -73), (73, 84), (0, 0), "LR"),
    _Projection("side", [1, 2], (-108, -72), (77, 83), (198, 0), "PA"),
    _Projection("top", [0, 1], (-71, -107), (73, 75), (362, 22), "LR"),
)


def plot_brain(
    results: Source,
    regions: pd.DataFrame | None = None,
    *,
    max_edges: int = MOST_EDGES,
    ax: Axes | None = None,
) -> Axes:
    """Draw significant edges on a glass brain, seen from behind, the side and above.

    Both subjects share the one brain. A ring is an edge that joins a region to itself, and a line
    has no direction.

    Args:
        results: An `Analysis` or `Edges`.
        regions: As for `plot_isfc`. The MNI coordinates `x`, `y` and `z` are needed.
        max_edges: The most lines, and the most rings. Those with the largest effects are drawn.
        ax: Where to draw.

    Examples:
        >>> import numpy as np, pandas as pd, intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> analysis = isa.analyze(subjects)
        >>> places = np.random.default_rng(0).uniform(-45, 45, (20, 3))
        >>> regions = pd.DataFrame(places, list(analysis.edges.regions_a), ["x", "y", "z"])
        >>> ax = isa.plotting.plot_brain(analysis, regions)
    """
    view = View.of(results, regions)
    rows, columns = view.sides()
    first, second, values = view.found()
    ends = np.stack([rows.coordinates[first], columns.coordinates[second]], axis=1)
    located, ring = np.isfinite(ends).all(axis=(1, 2)), (ends[:, 0] == ends[:, 1]).all(axis=1)
    shown = np.concatenate([np.flatnonzero(located & kind)[:max_edges] for kind in (~ring, ring)])
    shown = shown[::-1]
    ends, ring, weight = ends[shown], ring[shown], style.relative(values[shown])
    colours = np.array(style.edge_colours(values[shown]))
    ax = _glass(ax, np.r_[rows.coordinates, columns.coordinates])
    for projection in _PROJECTIONS:
        points = projection.place(ends)
        widths = 0.6 + 2 * weight[~ring]
        ax.add_collection(
            LineCollection(list(points[~ring]), colors=colours[~ring], linewidths=widths, alpha=0.8)
        )
        ax.plot(*points[~ring].reshape(-1, 2).T, "o", ms=2.5, mew=0, color=style.INK, zorder=4)
        sizes = 20 + 110 * weight[ring]
        x, y = points[ring, 0].T
        ax.scatter(x, y, sizes, facecolors="none", edgecolors=colours[ring], lw=0.7, zorder=1)
    itself = Line2D([], [], ls="", marker="o", mfc="none", mec=style.INK, label="same region")
    style.add_sign_legend(ax, itself)
    return ax


def plot_brain_map(
    results: Source,
    regions: pd.DataFrame | None = None,
    *,
    vmax: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each region's degree on a glass brain or, for ISC, each significant region's value.

    Args:
        results: An `Analysis` or `Edges`.
        regions: As for `plot_brain`.
        vmax: The top of the scale, for maps that are to be compared. By default the largest value.
        ax: Where to draw.

    Examples:
        >>> import numpy as np, pandas as pd, intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> analysis = isa.analyze(subjects)
        >>> places = np.random.default_rng(0).uniform(-45, 45, (20, 3))
        >>> regions = pd.DataFrame(places, list(analysis.edges.regions_a), ["x", "y", "z"])
        >>> ax = isa.plotting.plot_brain_map(analysis, regions)
    """
    view = View.of(results, regions)
    if view.edges.regions_b is None:
        (found, *_), values = view.edges.significant_entries()
        everywhere, label = (
            view.side(view.edges.regions_a).coordinates,
            view.edges.record.effect.name,
        )
        scale = style.signed_scale(values if vmax is None else np.array([vmax]))
    else:
        degree = view.edges.degree()
        found = np.flatnonzero(degree > 0)
        values = degree.to_numpy(float)[found]
        everywhere, label = view.side(tuple(degree.index)).coordinates, "degree"
        colours = ListedColormap(colormaps["magma_r"](np.linspace(0.1, 0.9, 128)))
        scale = ScalarMappable(Normalize(0, vmax or values.max(initial=1)), colours)
    shown = np.argsort(np.abs(values), kind="stable")[-_MOST_POINTS:]
    found, values, many = found[shown], values[shown], len(shown) > 500
    ax = _glass(ax, everywhere)
    zoom = min(style.inches(ax)[0] / 10, 1) / (6 if many else 1)
    # Markers that look alike are drawn together, which makes a vector file several times smaller.
    levels = np.round(_LEVELS * values / scale.get_clim()[1])
    for level in pd.unique(levels):
        points = everywhere[found[levels == level]]
        ax.plot(
            *np.vstack([projection.place(points) for projection in _PROJECTIONS]).T,
            "o",
            ms=np.sqrt(zoom * (14 + 90 * abs(level) / _LEVELS)),
            mfc=scale.to_rgba(values[levels == level].mean()),
            mec="white",
            mew=0.4,
            rasterized=many,
        )
    style.add_colourbar(ax, scale, label, width=0.014)
    return ax


def glass_views() -> list[dict[str, Any]]:
    """Return each view's `axes`, `outline` and `letters` for SVG, in millimetres with y down."""
    views = []
    for index, projection in enumerate(_PROJECTIONS):
        outline = _outline(index)
        points = (np.asarray(outline.vertices) - projection.shift) * (1, -1)
        steps = [
            f"{'M' if code == Path.MOVETO else ' '}{x:.1f},{y:.1f}"
            for code, (x, y) in zip(np.asarray(outline.codes), points, strict=True)
            if code != Path.STOP
        ]
        sides = projection.low[0] + 8, projection.high[0] - 8
        letters = [(x, -65, mark) for x, mark in zip(sides, projection.marks, strict=True)]
        views.append({"axes": projection.axes, "outline": "".join(steps), "letters": letters})
    return views


def _glass(ax: Axes | None, coordinates: Floats) -> Axes:
    if not np.isfinite(coordinates).all(axis=1).any():
        raise InputError("No region has coordinates; give regions with the columns x, y and z.")
    ax = style.prepare(ax, (10, 4))
    for index, projection in enumerate(_PROJECTIONS):
        ax.add_artist(PathPatch(_outline(index), fill=False, color="#b4bcc5", lw=0.7, zorder=0))
        sides = np.array([projection.low[0] + 8, projection.high[0] - 8]) + projection.shift[0]
        for x, mark in zip(sides, projection.marks, strict=True):
            ax.text(x, 84, mark, ha="center", color=style.MUTED, fontsize=style.SMALL)
    ax.set(xlim=(-78, 440), ylim=(-88, 100), aspect="equal")
    ax.set_axis_off()
    return ax


@cache
def _outline(index: int) -> Path:
    """Return one of nilearn's drawings as a single path.

    Its own plotting functions would choose a backend, start pyplot and add a patch a stroke.
    """
    projection = _PROJECTIONS[index]
    name = f"plotting/glass_brain_files/brain_schematics_{projection.drawing}.json"
    drawing = json.loads(files("nilearn").joinpath(name).read_bytes())
    vertices: list[list[float]] = []
    codes = []
    for stroke in (item["pts"] for path in drawing["paths"] for item in path["items"]):
        if vertices[-1:] != stroke[:1]:
            vertices.append(stroke[0])
            codes.append(Path.MOVETO)
        vertices += stroke[1:]
        codes += [_STROKES[len(stroke)]] * len(stroke[1:])
    # Straight pieces take far less room in a file than the curves do.
    outline = Path(vertices, codes).cleaned()
    outline.simplify_threshold = 0.6
    outline = outline.cleaned(simplify=True)
    start, end = np.reshape(drawing["metadata"]["bounds"], (2, 2)).T
    scale = np.subtract(projection.high, projection.low) / (end - start)
    return outline.transformed(
        Affine2D()
        .translate(*-start)
        .scale(*scale)
        .translate(*np.add(projection.low, projection.shift))
    )
