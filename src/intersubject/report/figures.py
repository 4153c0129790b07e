"""Figures drawn as SVG, without pyplot."""

import re
import warnings
from io import BytesIO
from urllib.parse import quote

import matplotlib.style
from matplotlib.figure import Figure

from intersubject.plotting.style import INK
from intersubject.report.blocks import Plot

_PRINT_DPI = 300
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


def drawn(plot: Plot) -> str:
    """Return a figure as the address of an image, which holds the image itself."""
    svg = BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        _figure(plot).savefig(svg, format="svg", dpi=_PRINT_DPI, metadata={"Date": None})
    # Positions to a tenth of a point make far less text, and look the same.
    compact = _POSITIONS.sub(lambda match: _EXTRA_DIGITS.sub(b"", match[0]), svg.getvalue())
    return "data:image/svg+xml," + quote(b" ".join(compact.split()), safe=" /:;=,+()")


def _figure(plot: Plot) -> Figure:
    if plot.margins is None:
        figure = Figure(plot.size, layout="constrained")
        plot.draw(ax=figure.add_subplot())
        return figure
    (width, height), (left, bottom, right, top) = plot.size, plot.margins
    figure = Figure(plot.size)
    inner = (1 - (left + right) / width, 1 - (bottom + top) / height)
    plot.draw(ax=figure.add_axes((left / width, bottom / height, *inner)))
    return figure
