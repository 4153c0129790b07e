"""Other estimators of the links between two subjects, behind one function."""

from typing import Any

import numpy as np

from intersubject.api.solve import checked_penalties
from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.inference.chord.fit import noise_level
from intersubject.inference.rivals.methods import PENALISED, UNPENALISED
from intersubject.recordings.gather import as_study

# These methods hold dense d × d arrays, and most take d³ steps many times over.
MAX_REGIONS = 4000


def cross_block(X: Any, Y: Any, method: str = "strings", alpha: float | None = None) -> Floats:
    """Estimate the links between two subjects' regions by STRINGS or one of its rivals.

    Columns are z-scored, and time points that either subject lacks are left out. These are
    estimates without tests; for p-values use `infer_edges`.

    Args:
        X: The first subject, time × region.
        Y: The second subject, with the same time points.
        method: `"strings"`, `"graphical-lasso"`, `"neighbourhood"`, `"clime"`, `"pggm"`,
            `"cross-likelihood"`, `"ledoit-wolf"` or `"correlation"`.
        alpha: The penalty; by default 2 √(log d / n). The last two methods take none.

    Returns:
        An array with a row for each region of X and a column for each of Y. It estimates the cross
        block of the precision matrix, where a positive link is a negative entry; `"correlation"`
        alone returns correlations. A region that is constant or missing in any run gets NaN.
    """
    methods = [*PENALISED, *UNPENALISED]
    if method not in methods:
        raise InputError(f"method must be one of {', '.join(methods)}, not {method!r}.")
    if alpha is not None:
        if method in UNPENALISED:
            raise InputError(f"{method} has no penalty: leave alpha out.")
        [alpha] = checked_penalties([alpha], tol=1.0)

    study = as_study([X, Y], match_regions=False, names=["X", "Y"])
    present = np.logical_and(*(np.isfinite(series).any(axis=1) for series in study.data))
    sides = [series[present].astype(float) for series in study.data]
    if present.sum() < 3:
        raise InputError(f"X and Y share {present.sum()} time points: give at least 3.")
    usable = [np.ptp(side, axis=0) > 0 for side in sides]
    if not all(kept.any() for kept in usable):
        raise InputError("X or Y has no region that varies in every run: check for empty columns.")
    x, y = (_zscore(side[:, kept]) for side, kept in zip(sides, usable, strict=True))
    d = x.shape[1] + y.shape[1]

    block = np.full([len(kept) for kept in usable], np.nan)
    if d > MAX_REGIONS and method != "correlation":
        raise InputError(f"cross_block takes up to {MAX_REGIONS} regions, not {d}: use Strings.")
    if method in UNPENALISED:
        block[np.ix_(*usable)] = UNPENALISED[method](x, y)
    else:
        [block[np.ix_(*usable)]] = PENALISED[method](x, y, [alpha or 2 * noise_level(d, len(x))])
    return block


def _zscore(columns: Floats) -> Floats:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)
