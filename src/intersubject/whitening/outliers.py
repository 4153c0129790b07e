"""Moments that would dominate a covariance: start-up, drift, spikes and heavy tails."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Flags, Floats
from intersubject.whitening.axes import Axes
from intersubject.whitening.spectrum import Twins, row_energy, total, twin_columns

_STARTUP_ROWS = 10
_LONGEST_STARTUP = 40
_SETTLING_TIMES = (4, 12)
_SHORTEST_DETRENDED = 30


def startup_rows(run: Sequence[Floats], twins: Twins | None) -> int:
    """Return how many rows to cut from the start of a standardised run.

    A few always go. More go for as long as the subjects are unusually loud, or loud together.
    """
    length = len(run[0])
    if twins is None:
        energy = total([row_energy(subject) for subject in run])
    else:
        energy = row_energy(total(twin_columns(run, twins)))
    loud = _stands_out(energy, least_ratio=1.5, deviations=2.5)
    loud = loud[: min(_LONGEST_STARTUP, length // 5)]
    mostly_loud = loud & (2 * np.cumsum(loud) > np.arange(len(loud)))
    return int(max(min(_STARTUP_ROWS, length // 50), *(np.flatnonzero(mostly_loud) + 1), 0))


def slow_curves(length: int, opens_run: bool) -> Floats:
    """Return, as columns, curves that span scanner drift and what is left of start-up.

    The line and the parabola also span most of what leaks from a segment's two ends.
    """
    rows = np.arange(length)[:, None]
    times = np.array([time for time in _SETTLING_TIMES if opens_run and 15 * time <= length])
    powers = np.arange(1, 3 if length >= _SHORTEST_DETRENDED else 1)
    return np.hstack([np.exp(-rows / times), (2 * rows / length - 1) ** powers])


def spikes(series: Floats, gap: Flags) -> Flags:
    """Return the time points that are far from the mean of their two neighbours."""
    jump = row_energy(np.diff(series, 2, axis=0))
    jump[ndimage.binary_dilation(gap)[1:-1]] = 0
    # A spike throws its neighbours' predictions off too, but by a quarter as much.
    peak = jump >= 0.5 * ndimage.maximum_filter1d(jump, 3)
    return np.pad(peak & _stands_out(jump, least_ratio=5, deviations=4), 1)


def taming_weights(rows: Floats, axes: Axes, deviations: float) -> Floats:
    """Return weights that hold each row's energy within what normal rows would reach.

    The strong axes count no more than the others. They swing widely even in normal data, and
    damping those swings would bias the covariance.
    """
    variances, strong = axes.variances, axes.n_strong
    level = variances[strong:].sum() / (rows.shape[1] - strong)
    shrink = np.sqrt(1 - np.minimum(level / variances[:strong], 1))
    scores = rows @ (axes.directions[:, :strong] * shrink).astype(rows.dtype)
    energy = (np.vecdot(rows, rows) - np.vecdot(scores, scores)).astype(float)
    flat = np.r_[np.full(strong, level), variances[strong:]]
    typical = np.median(energy[energy > 0]) if (energy > 0).any() else 1.0
    # The cube root of a chi-squared variable is close to normal.
    spread = np.sqrt(2 / 9 * np.vecdot(flat, flat) / max(flat.sum() ** 2, 1e-300))
    limit = typical * (1 + deviations * spread / (1 - spread**2)) ** 3
    return np.sqrt(limit / np.maximum(energy, limit))


def _stands_out(energy: Floats, least_ratio: float, deviations: float) -> Flags:
    if not energy.any():
        return energy > 0
    low, middle, high = np.log(np.quantile(energy[energy > 0], [0.25, 0.5, 0.75]))
    return energy > np.exp(middle + max(np.log(least_ratio), deviations * (high - low) / 1.35))
