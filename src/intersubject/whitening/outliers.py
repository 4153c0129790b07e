"""Moments that would dominate a covariance: start-up, drift, spikes and heavy tails."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.axes import Axes
from intersubject.whitening.spectrum import CommonRegions, common_columns, row_energy, total


def startup_rows(run: Sequence[Floats], common: CommonRegions | None) -> int:
    """Return how many rows to cut from the start of a standardised run.

    A few always go. More go for as long as the subjects are unusually loud, or loud together.
    """
    length = len(run[0])
    if common is None:
        energy = total([row_energy(subject) for subject in run])
    else:
        energy = row_energy(total(common_columns(run, common)))
    loud = _stands_out(energy, *limits.LOUD_START)
    loud = loud[: min(limits.LONGEST_STARTUP, length // limits.ROWS_A_LOUD_STARTUP_ROW)]
    mostly_loud = loud & (2 * np.cumsum(loud) > np.arange(len(loud)))
    always = min(limits.STARTUP_ROWS, length // limits.ROWS_A_STARTUP_ROW)
    return int(max(always, *(np.flatnonzero(mostly_loud) + 1), 0))


def slow_curves(length: int, opens_run: bool) -> Floats:
    """Return, as columns, curves that span scanner drift and what is left of start-up.

    The line and the parabola also span most of what leaks from a segment's two ends.
    """
    rows = np.arange(length)[:, None]
    longest = length / limits.ROWS_A_SETTLING_TIME if opens_run else 0
    times = np.array([time for time in limits.SETTLING_TIMES if time <= longest])
    powers = np.arange(1, 3 if length >= limits.SHORTEST_DETRENDED else 1)
    return np.hstack([np.exp(-rows / times), (2 * rows / length - 1) ** powers])


def spikes(series: Floats, gap: Flags) -> Flags:
    """Return the time points that are far from the mean of their two neighbours.

    The measure is ‖x(t − 1) − 2 x(t) + x(t + 1)‖², like DVARS but centred on the spike.
    """
    jump = row_energy(np.diff(series, 2, axis=0))
    jump[ndimage.binary_dilation(gap)[1:-1]] = 0
    peak = jump >= limits.SPIKE_PEAK * ndimage.maximum_filter1d(jump, 3)
    return np.pad(peak & _stands_out(jump, *limits.SPIKE), 1)


def huber_weights(rows: Floats, axes: Axes, deviations: float) -> Floats:
    """Return weights that hold each row's energy within what normal rows would reach.

    A row of energy e gets √min(1, limit / e), as in Huber's M-estimator of scatter (Maronna, 1976).
    The limit is `deviations` above the mean of the cube root of e, which is close to normal (Wilson
    and Hilferty, 1931), with Satterthwaite's (Σ v)² / Σ v² degrees of freedom for variances v.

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
    spread = np.sqrt(2 / 9 * np.vecdot(flat, flat) / max(flat.sum() ** 2, 1e-300))
    limit = typical * (1 + deviations * spread / (1 - spread**2)) ** 3
    return np.sqrt(limit / np.maximum(energy, limit))


def _stands_out(energy: Floats, least_ratio: float, deviations: float) -> Flags:
    """Judge logarithms by their median, and by their interquartile range, which is 1.35 σ."""
    if not energy.any():
        return energy > 0
    low, middle, high = np.log(np.quantile(energy[energy > 0], [0.25, 0.5, 0.75]))
    return energy > np.exp(middle + max(np.log(least_ratio), deviations * (high - low) / 1.35))
