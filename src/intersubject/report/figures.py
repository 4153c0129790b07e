"""Which figures a result calls for, drawn as SVG without pyplot."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from urllib.parse import quote

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from intersubject import plotting
from intersubject.plotting.brain import MOST_EDGES
from intersubject.plotting.graphs import MOST_LINES, MOST_REGIONS
from intersubject.plotting.style import INK
from intersubject.plotting.view import View
from intersubject.report.blocks import Plot
from intersubject.report.tables import tests_of
from intersubject.results.bundle import Results
from intersubject.results.records.conditional import Whitened
from intersubject.results.records.correlation import Correlation
from intersubject.wording import counted

MOST_DRAWN = 8
_REGIONS_A_SCENE = 16
_POSITIONS = re.compile(rb'<(?:path d="[^"]*"|use [^>]*? y="[^"]*")')
_EXTRA_DIGITS = re.compile(rb"(?<=\.\d)\d+")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "intersubject",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.labelcolor": INK,
}


@dataclass(frozen=True)
class _Frame:
    """A figure's size, and its left, bottom, right and top margins, in inches.

    Margins are fixed because Matplotlib's layout engines draw a figure several times.
    """

    size: tuple[float, float]
    margins: tuple[float, float, float, float]


_HALF = 5.6
_CHART = _Frame((_HALF, 3.2), (0.7, 0.55, 0.2, 0.3))
_NAMED_CHART = _Frame((_HALF, 3.2), (0.7, 0.95, 0.1, 0.3))
_WIDE_CHART = _Frame((11.4, 3.6), (0.8, 1.0, 0.2, 0.35))
_BRAIN = _Frame((11.4, 4.1), (0.2, 0.35, 0.9, 0.05))
_SMALL_BRAIN = _Frame((_HALF, 1.9), (0, 0.05, 0.7, 0.05))


@dataclass(frozen=True)
class Picture:
    """A drawn figure, which takes half of the page's width unless it is `wide`."""

    title: str
    caption: str
    source: str
    wide: bool


_Plan = tuple[str, str, str, Callable[..., Axes], _Frame]


def draw_figures(results: Results) -> dict[str, list[Picture]]:
    """Return the figures for each section of the page."""
    pictures = defaultdict(list)
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for plans in (_graph, _anatomy, _further, _quality):
            for section, title, caption, plot, frame in plans(results):
                wide = frame.size[0] > _HALF
                pictures[section].append(Picture(title, caption, _draw(plot, frame), wide))
    return pictures


def draw_plot(plot: Plot) -> Picture:
    """Return a figure that an analysis added."""
    with matplotlib.style.context(["default", _STYLE]):
        source = _draw(plot.draw, _Frame(plot.size, plot.margins or (0.8, 0.8, 0.8, 0.3)))
    return Picture(plot.title, plot.caption, source, plot.size[0] > _HALF)


def _draw(plot: Callable[..., object], frame: _Frame) -> str:
    (width, height), (left, bottom, right, top) = frame.size, frame.margins
    figure = Figure(frame.size)
    inner = (1 - (left + right) / width, 1 - (bottom + top) / height)
    plot(ax=figure.add_axes((left / width, bottom / height, *inner)))
    svg = BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    # Positions to a tenth of a point make far less text, and look the same.
    compact = _POSITIONS.sub(lambda match: _EXTRA_DIGITS.sub(b"", match[0]), svg.getvalue())
    return "data:image/svg+xml," + quote(b" ".join(compact.split()), safe=" /:;=,+()")


def _room(names: Iterable[object], limit: int) -> float:
    """Return the inches that tick labels need, when shortened to `limit` characters."""
    return 0.15 + 0.072 * min(max(len(str(name)) for name in names), limit)


def _square(results: Results) -> _Frame:
    """Return the frame of a matrix, as large as its labels allow."""
    sides = View.of(results, None).sides()
    room = max(_room(side.networks or side.labels, 13) for side in sides)
    left = room + 0.25 * (not results.edges.symmetric)
    return _Frame((_HALF, _HALF - left - 0.9 + room + 0.25), (left, room, 0.9, 0.25))


def _located(results: Results) -> bool:
    regions = results.tables.get("regions")
    return regions is not None and len(regions.reindex(columns=["x", "y", "z"]).dropna()) > 0


def _graph(results: Results) -> Iterator[_Plan]:
    edges = results.edges
    if edges.regions_b is None:
        caption = "Filled points are significant."
        yield "graph", "Every region", caption, partial(plotting.plot_regions, results), _WIDE_CHART
        return
    conditional = isinstance(edges.record, Whitened)
    if edges.record.between:
        title, caption = "Edges that differ", "Significant differences only."
    else:
        if "isfc" in results.arrays or (
            isinstance(edges.record, Correlation) and edges.cutoff is None
        ):
            caption = (
                "Every region against every region of another person. Indirect links show here "
                "as well as direct ones. Any grey cells have no value."
            )
            plot = partial(plotting.plot_isfc, results)
            yield "graph", "Plain correlation (ISFC)", caption, plot, _square(results)
        title = "What remains after conditioning" if conditional else "Significant correlations"
        caption = "Significant edges only."
    if edges.regions_a == edges.regions_b:
        caption += " The diagonal joins each region to the same region in another person."
    yield "graph", title, caption, partial(plotting.plot_edges, results), _square(results)
    if not edges.n_significant:
        return
    involved = int((edges.degree() > 0).sum())
    height = 1.2 + 0.16 * min(max(involved, 8), MOST_REGIONS)
    caption = "Every significant edge."
    if involved > MOST_REGIONS or 2 * edges.n_significant > MOST_LINES:
        caption = "Edges among the regions that have the strongest ones."
    caption += " Thicker lines are stronger, and lines have no direction."
    if edges.symmetric:
        caption += " In a group an edge between two regions holds both ways, and so forms a cross."
    frame = _Frame((_HALF, height), (0.05, 0.4, 0.05, 0.05))
    yield "graph", "Side by side", caption, partial(plotting.plot_two_sided, results), frame
    caption = f"Significant edges at each region; {counted(involved, 'region')} with one or more."
    plot = partial(plotting.plot_degree, results, max_regions=MOST_REGIONS)
    frame = _Frame((_HALF, height), (_room(edges.degree().index, 24), 0.55, 0.3, 0.25))
    yield "graph", "Best-connected regions", caption, plot, frame


def _anatomy(results: Results) -> Iterator[_Plan]:
    edges = results.edges
    if not edges.n_significant:
        return
    if _located(results):
        title, caption = "Significant regions", "Size and colour give each region's value."
        if edges.regions_b is not None:
            many = edges.n_significant > MOST_EDGES
            caption = (
                f"{f'The strongest {MOST_EDGES}' if many else 'Significant'} edges, "
                "from behind, the side and above. Both ends are drawn in one brain, though they "
                "lie in different people. Larger rings and thicker lines are stronger."
            )
            yield "brain", "Edges", caption, partial(plotting.plot_brain, results), _BRAIN
            title, caption = "Degree", "The number of significant edges at each region."
        yield "brain", title, caption, partial(plotting.plot_brain_map, results), _BRAIN
    if "networks" in results.tables:
        caption = (
            "A star marks more edges than the same graph has when the regions' network labels "
            "are shuffled, adjusted for the number of cells."
        )
        plot = partial(plotting.plot_networks, results)
        yield "networks", "Edges between networks", caption, plot, _square(results)


def _further(results: Results) -> Iterator[_Plan]:
    regions = results.tables.get("regions")
    for family in ("scene", "contrast"):
        found = [pair for pair in tests_of(results, family).items() if pair[1].n_significant]
        found = sorted(found, key=lambda pair: -pair[1].n_significant)[:MOST_DRAWN]
        for name, edges in found:
            caption = counted(edges.n_significant, f"significant {edges.unit}") + "."
            if edges.regions_b is None:
                plot = partial(plotting.plot_regions, edges, regions)
                yield f"{family}s", name, caption, plot, _WIDE_CHART
                continue
            nodes = min(max(int((edges.degree() > 0).sum()), 8), _REGIONS_A_SCENE)
            plot = partial(plotting.plot_two_sided, edges, regions, max_regions=nodes)
            frame = _Frame((_HALF, 0.8 + 0.16 * nodes), (0.05, 0.4, 0.05, 0.1))
            caption += f" Up to {_REGIONS_A_SCENE} regions are drawn."
            yield f"{family}s", name, caption, plot, frame
            if _located(results):
                top = max(other.degree().max() for _, other in found)
                plot = partial(plotting.plot_brain_map, edges, regions, vmax=top)
                caption = f"One scale serves all {family}s."
                yield f"{family}s", f"{name}: degree", caption, plot, _SMALL_BRAIN
    if len(results.tables.get("lags", ())):
        caption = "Numbers count the significant edges at that lag."
        yield "lags", "The scan", caption, partial(plotting.plot_lags, results), _CHART


def _quality(results: Results) -> Iterator[_Plan]:
    subjects = results.tables.get("subjects")
    if subjects is not None and subjects["leave_one_out_isc"].notna().any():
        caption = (
            "Mean correlation with the other subjects. One far below the rest may not have "
            "followed the stimulus, or may be out of step. A cross marks a flagged subject."
        )
        plot = partial(plotting.plot_subjects, results)
        yield "quality", "Each subject's ISC", caption, plot, _NAMED_CHART
    caption = (
        "Where nothing is shared, points follow the line. A few true effects lift the ends; "
        "a tilt in the middle means many weak effects, or a test that does not fit these data."
    )
    yield "quality", "QQ plot of z", caption, partial(plotting.plot_qq, results), _CHART
    if len(results.tables.get("spectrum", ())):
        caption = (
            "The power that was flattened to make the rows independent. Any weights favour the "
            "frequencies in which subjects share most."
        )
        plot = partial(plotting.plot_spectrum, results)
        yield "quality", "Spectrum", caption, plot, _CHART
