"""Synchrony in sliding windows, and responses around events."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from intersubject.plotting.style import (
    ACCENT,
    FAINT,
    MUTED,
    POSITIVE,
    VERBATIM,
    add_legend_above,
    prepare,
    shortened,
)

# Okabe and Ito's colours.
_KINDS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MOST_KINDS = len(_KINDS)


def plot_windows(
    windows: pd.DataFrame, *, labels: tuple[str, str], course: str = "", ax: Axes | None = None
) -> Axes:
    """Draw `correlation` against `time`, a line a `run`, with any `significant` or `course`."""
    ax = prepare(ax)
    ax.axhline(windows["correlation"].mean(), color=FAINT, lw=1)
    if "course" in windows:
        other = ax.twinx()
        other.spines[:].set_visible(False)
        other.tick_params(colors=MUTED, labelsize=VERBATIM["fontsize"])
        other.set_ylabel(shortened([course], 40)[0], color=MUTED, **VERBATIM)
    for _, run in windows.groupby("run", sort=False):
        ax.plot(run["time"], run["correlation"], color=ACCENT)
        if "course" in windows:
            other.plot(run["time"], run["course"], color=MUTED, ls="--", lw=1)
    if "significant" in windows:
        found = windows[windows["significant"]]
        ax.plot(found["time"], found["correlation"], "o", color=POSITIVE, ms=4)
    ax.set_xlabel(labels[0], **VERBATIM)
    ax.set_ylabel(labels[1], **VERBATIM)
    return ax


def plot_responses(responses: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw one region's rows of `to_frame`: a line and a band for each kind of event."""
    ax = prepare(ax)
    ax.axhline(0, color=FAINT, lw=1)
    kinds = responses.sort_values("seconds").groupby("event")
    for colour, (name, own) in zip(_KINDS, kinds, strict=False):
        ax.plot(own["seconds"], own["response"], color=colour, label=shortened([name], 12)[0])
        ax.fill_between(
            own["seconds"], own["ci_low"], own["ci_high"], color=colour, alpha=0.08, lw=0
        )
        ax.plot(
            own["seconds"],
            np.where(own["significant"], own["response"], np.nan),
            "o",
            color=colour,
            ms=4,
        )
    add_legend_above(ax)
    for text in ax.get_legend().get_texts():  # type: ignore[union-attr]
        text.update(VERBATIM)
    ax.set_xlabel("seconds from the onset", **VERBATIM)
    ax.set_ylabel("mean z-score", **VERBATIM)
    return ax
