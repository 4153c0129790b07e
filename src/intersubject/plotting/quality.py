"""Figures that show whether a result can be trusted."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from intersubject.plotting import style
from intersubject.plotting.view import Source, View, table_of
from intersubject.results.bundle import Results

_INCHES_A_NAME = 0.13
_QQ_POINTS_A_TAIL = 150


def plot_subjects(subjects: Results | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each subject's mean ISC with the others, lowest first. Flagged subjects are crosses.

    Everyone is named if there is room, and otherwise those who are flagged.

    Args:
        subjects: An `Analysis`, or its `subjects` table.
        ax: Where to draw.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> analysis = isa.analyze(subjects)
        >>> ax = isa.plotting.plot_subjects(analysis)
    """
    table = table_of(subjects, "subjects").sort_values("leave_one_out_isc", kind="stable")
    flagged = table.reindex(columns=["flag"])["flag"].astype(object).fillna("").to_numpy(bool)
    places, values = np.arange(len(table)), table["leave_one_out_isc"].to_numpy(float)
    ax = style.prepare(ax)
    ax.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.vlines(places, 0, values, colors=style.FAINT, zorder=1)
    ax.plot(places[~flagged], values[~flagged], "o", ms=5, color=style.ACCENT)
    ax.plot(places[flagged], values[flagged], "X", ms=7, color=style.POSITIVE)
    ax.update_datalim([(0, 0.1)])  # Or values that are all but zero would fill the axis.
    ax.set(ylabel="mean ISC", xlim=(-0.7, len(table) - 0.3))
    names = np.array(style.shortened(table["subject"], 12))
    room = int(style.inches(ax)[0] / _INCHES_A_NAME)
    if len(table) <= room:
        ax.set_xticks(places, names, rotation=90 * (len(table) > 4), **style.VERBATIM)
        return ax
    named = places[flagged][:room]
    # Names are moved apart as little as will let them be read, with a line to each one's point.
    apart = len(table) / room * np.arange(len(named))
    spread = np.minimum(np.maximum.accumulate(named - apart), len(table) - 1 - apart[-1:]) + apart
    ax.set_xticks(spread, names[named], rotation=90, **style.VERBATIM)
    ax.set_ylim(bottom=(floor := ax.get_ylim()[0] - 0.1 * np.ptp(ax.get_ylim())))
    feet = np.minimum(values[named], 0)
    ax.plot([spread, named], [np.full(len(named), floor), feet], color=style.MUTED, linewidth=0.5)
    ax.set_xlabel(f"{len(table)} subjects, lowest first")
    return ax


def plot_spectrum(
    spectrum: Results | pd.DataFrame, tr: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the spectrum that was flattened, the frequencies dropped, and any weights on the rest.

    Args:
        spectrum: An `Analysis`, or its `spectrum` table.
        tr: Seconds between rows, for an axis in Hz. By default, the analysis's.
        ax: Where to draw.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> analysis = isa.analyze(subjects)
        >>> ax = isa.plotting.plot_spectrum(analysis)
    """
    table = table_of(spectrum, "spectrum").sort_values("frequency")
    table = table.iloc[:: -(-len(table) // 1000)]
    if tr is None and isinstance(spectrum, Results):
        tr = spectrum.summary.get("tr")
    frequency, kept = table["frequency"].to_numpy() / (tr or 1), table["kept"].to_numpy(bool)
    power = table["power"].to_numpy(float)
    ax = style.prepare(ax)
    decibels = 10 * np.log10((power / np.nanmax(power)).clip(1e-6))
    ax.plot(frequency, decibels, color=style.ACCENT, label="power")
    across: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "linewidth": 0, "zorder": 0}
    if not kept[frequency > 0].all():
        ax.fill_between(frequency, 0, 1, where=~kept, color=style.FAINT, label="dropped", **across)
    if "weight" in table and table["weight"][kept].nunique() > 1:
        weight = table["weight"].where(kept, 0) / table["weight"][kept].max()
        label = "weight (0 to 1)"
        ax.fill_between(frequency, weight, color=style.POSITIVE, alpha=0.13, label=label, **across)
    ax.set_xlabel("frequency (Hz)" if tr else "frequency (cycles a row)")
    ax.set(ylabel="power (dB)", xlim=(0, 0.5 / (tr or 1)))
    style.add_legend_above(ax)
    return ax


def plot_qq(results: Source, *, ax: Axes | None = None) -> Axes:
    """Draw the z-scores against those that chance alone would give.

    Where z has no sign, or is the best of several lags or bands, this is the |z| that each p-value
    stands for. Where only the smallest p-values were kept, it is the upper tail of that.

    Args:
        results: An `Analysis` or `Edges`.
        ax: Where to draw.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> analysis = isa.analyze(subjects)
        >>> ax = isa.plotting.plot_qq(analysis)
    """
    statistics = View.of(results, None).edges.statistics
    defined = np.isfinite(statistics.zscore)
    z, p = statistics.zscore[defined], statistics.pvalue[defined]
    ax = style.prepare(ax, (4.5, 4))
    if not len(z):
        style.say_empty(ax, "No z-scores")
        return ax
    # Every point in the tails, and ever fewer toward the middle.
    ranks = np.unique(np.geomspace(1, len(z), _QQ_POINTS_A_TAIL).round().astype(int) - 1)
    if statistics.cutoff is None and z.min() < 0 and {"lag", "band"}.isdisjoint(statistics.extra):
        ranks = np.union1d(ranks, len(z) - 1 - ranks)
        expected, name = special.ndtri((ranks + 0.5) / len(z)), "z"
        observed = np.sort(z)[ranks]
    else:
        expected, name = -special.ndtri((ranks + 0.5) / 2 / statistics.n_tests), "|z|"
        observed = np.sort(np.where(p > 0, -special.ndtri(p / 2), np.abs(z)))[::-1][ranks]
    ends = [expected.min(), expected.max()]
    ax.plot(ends, ends, color=style.INK, linewidth=0.8, zorder=3)
    ax.plot(expected, observed, "o", ms=3.5, mew=0, color=style.ACCENT)
    ax.set(xlabel=f"{name} expected by chance", ylabel=f"{name} observed")
    return ax


def plot_lags(lags: Results | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the largest z at each lag of a scan, with the count of significant edges above it.

    Args:
        lags: The results of a lag scan, or their `lags` table.
        ax: Where to draw.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> ax = isa.plotting.plot_lags(isa.scan_lags([tuple(subjects[:2])], range(-2, 3)))
    """
    table = table_of(lags, "lags").sort_values("lag")
    ax = style.prepare(ax)
    unit = "seconds" if "lag_seconds" in table and table["lag_seconds"].notna().all() else "rows"
    table = table.assign(lag=table["lag_seconds" if unit == "seconds" else "lag"])
    ax.plot(table["lag"], table["max_z"], "o-", ms=4, color=style.ACCENT)
    for row in table[table["n_significant"] > 0].nlargest(30, "n_significant").itertuples():
        ax.annotate(
            f"{row.n_significant:.0f}",
            (row.lag, row.max_z),
            (0, 6),
            textcoords="offset points",
            ha="center",
            fontsize=style.SMALL,
        )
    ax.margins(y=0.15)
    ax.set(xlabel=f"lag ({unit})", ylabel="largest |z|")
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=unit == "rows", steps=[1, 2, 5, 10]))
    return ax
