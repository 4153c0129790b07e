"""ROC curves, the error rate, and QQ plots."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from benchmarks.paper import cells
from benchmarks.paper.columns import FALSE_POSITIVE_RATES, RATE_PENALTIES
from benchmarks.paper.results import measured
from benchmarks.paper.tables import NAMES, RANKINGS, label


def save_figures(folder: Path) -> None:
    """Draw whatever has been run."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in {"roc": _roc(), "rate": _rate(), "qq": _qq()}.items():
        figure.savefig(folder / f"paper-{name}.png", dpi=80)


def _roc() -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, cell in zip(panels, cells.CELLS_2021[3:6], strict=True):
        for column in RANKINGS:
            curves = measured(column, cell, "roc") or [FALSE_POSITIVE_RATES * np.nan]
            axes.plot(FALSE_POSITIVE_RATES, np.mean(curves, axis=0), label=NAMES[column])
        axes.set(title=label(cell), xlabel="false positive rate", ylim=(0.4, 1.005))
    panels[0].set_ylabel("true positive rate")
    panels[0].legend()
    return figure


def _rate() -> Figure:
    figure = Figure((4.6, 3.4), layout="constrained")
    axes = figure.subplots()
    sizes = np.array([cell.n for cell in cells.GROWTH])
    for penalty in RATE_PENALTIES:
        errors = [np.mean(measured("strings", cell, penalty) or np.nan) for cell in cells.GROWTH]
        axes.plot(sizes, errors, "o-", label=penalty)
    axes.plot(sizes, errors[-1] * np.sqrt(sizes[-1] / sizes), "k:", label="slope −1/2")
    axes.set(xscale="log", xlim=(sizes[0] / 2, sizes[-1] * 2), xlabel="rows")
    axes.set(yscale="log", ylim=(0.02, 2), ylabel="Frobenius error")
    axes.legend()
    return figure


def _qq() -> Figure:
    settings = [cells.INTERVALS_2017[1], *cells.GROWTH[::2]]
    figure = Figure((10, 5.2), layout="constrained")
    panels = figure.subplots(2, len(settings), sharex=True, sharey=True)
    for line, side in zip(panels, ("on", "off"), strict=True):
        for axes, cell in zip(line, settings, strict=True):
            for column in ("chord-lasso", "chord-default"):
                errors = np.concatenate([[], *measured(column, cell, f"errors_{side}")])
                errors = np.sort(errors[np.isfinite(errors)])
                normal = special.ndtri((np.arange(len(errors)) + 0.5) / len(errors))
                axes.plot(normal, errors, ".", markersize=3, label=NAMES[column])
            axes.axline((0, 0), slope=1, color="k", linewidth=0.6)
            axes.set(title=f"n = {cell.n:,}, {side} the support", xlim=(-4, 4), ylim=(-5, 5))
    figure.supxlabel("normal quantile")
    figure.supylabel("(estimate − truth) / standard error")
    panels[0, 0].legend(markerscale=3)
    return figure
