"""How the STRINGS estimate depends on its penalty."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import ArrayLike

from intersubject.errors import InputError
from intersubject.plotting import style

if TYPE_CHECKING:
    from intersubject.solver.path import Solution


def plot_path(
    path: Sequence["Solution"], groups: ArrayLike, *, max_edges: int = 200, ax: Axes | None = None
) -> Axes:
    """Draw each entry between subjects as the penalty falls. Colour gives the edge's sign.

    Args:
        path: What `strings_path` returned.
        groups: The labels that it was given.
        max_edges: The most entries. Those that grow largest are drawn.
        ax: Where to draw.

    Examples:
        >>> import numpy as np, intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> matrix, groups = np.corrcoef(np.hstack(subjects[:2]).T), [0] * 20 + [1] * 20
        >>> ax = isa.plotting.plot_path(isa.strings_path(matrix, groups, [0.3, 0.2, 0.1]), groups)
    """
    labels = np.asarray(groups)
    if not len(path) or labels.shape != path[0].theta.shape[:1]:
        raise InputError("Give what strings_path returned, and the groups that it was given.")
    path = sorted(path, key=lambda solution: solution.alpha)
    largest = abs(path[0].theta)
    for solution in path[1:]:
        largest = largest.maximum(abs(solution.theta))
    entries = largest.tocoo()
    cross = np.flatnonzero(
        (entries.row < entries.col) & (labels[entries.row] != labels[entries.col])
    )
    cross = cross[np.argsort(-entries.data[cross])[:max_edges]]
    ax = style.prepare(ax)
    ax.axhline(0, color=style.FAINT, linewidth=0.8)
    alphas = [solution.alpha for solution in path]
    if len(cross):
        values = np.array([each.theta[entries.row[cross], entries.col[cross]] for each in path])
        for line, colour in zip(values.T, style.edge_colours(-values.sum(axis=0)), strict=True):
            ax.plot(alphas, line, color=colour, linewidth=1, alpha=0.7)
    else:
        ax.plot(alphas, np.zeros(len(alphas)), color=style.MUTED)
        style.say_empty(ax, "No edges at these penalties")
    _penalty_axis(ax, "entry of the cross precision")
    return ax


def plot_cv(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss at each penalty, and mark the penalty chosen.

    The band is one standard error over folds, once each fold's own level is taken off.

    Args:
        estimator: A fitted `StringsCV`.
        ax: Where to draw.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 200, 20).subjects
        >>> ax = isa.plotting.plot_cv(isa.StringsCV(5).fit(*subjects[:2]))
    """
    if not hasattr(estimator, "cv_losses_"):
        raise InputError("Give a StringsCV that has been fitted.")
    alphas = np.asarray(estimator.alphas_)
    losses = np.reshape(estimator.cv_losses_, (len(alphas), -1))
    reached = np.isfinite(losses).all(axis=1)
    alphas, losses = alphas[reached], losses[reached]
    mean = losses.mean(axis=1)
    ax = style.prepare(ax)
    if losses.shape[1] > 1:
        error = (losses - losses.mean(axis=0)).std(axis=1, ddof=1) / np.sqrt(losses.shape[1])
        ax.fill_between(alphas, mean - error, mean + error, color=style.ACCENT, alpha=0.2, lw=0)
    ax.plot(alphas, mean, "o-", ms=3, color=style.ACCENT)
    chosen = f"chosen: {estimator.alpha_:.3g}"
    ax.axvline(estimator.alpha_, color=style.POSITIVE, linestyle="--", linewidth=1, label=chosen)
    ax.legend(frameon=False, fontsize=style.SMALL)
    _penalty_axis(ax, "held-out loss")
    return ax


def _penalty_axis(ax: Axes, label: str) -> None:
    ax.set(xscale="log", xlabel="penalty (alpha)", ylabel=label)
    decades = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_inverted(True)
