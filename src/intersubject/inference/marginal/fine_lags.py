"""Lags to a fraction of a row, and which of them are shifts of the clock."""

import numpy as np
from scipy import special

from intersubject.arrays import Floats, Indices
from intersubject.inference.marginal.lag_spectra import Spectra, frequencies
from intersubject.thresholds import shifts as limits

_STEPS = 101


def fine_offsets(spectra: Spectra, weights: Floats) -> tuple[Floats, Floats, float]:
    """Measure what is left of each lag once subjects have been moved to their peaks.

    Returns:
        The offsets and their standard errors, both subject × run, and the typical frequency of the
        shared signal in radians a row. A run has its subject's offset unless it clearly differs.
    """
    omega = frequencies(len(weights))
    weights = weights * (omega[:, None] ** limits.SHARPENING).astype(np.float32)
    total = spectra.sum(axis=0)
    cross = np.array([np.vecdot((total - own) * weights, own) for own in spectra])
    signal = np.abs(cross.real.sum(axis=(0, 1)), dtype=float) + 1e-30
    frequency = np.sqrt(np.average(omega**2, weights=signal))
    bandwidth = np.sqrt(np.cov(omega, aweights=signal, bias=True))
    grid = np.linspace(-1, 1, _STEPS) * limits.FINE_REACH / frequency
    curves = cross @ np.exp(1j * np.outer(omega, grid)).astype(np.complex64)
    variances = (np.abs(cross) ** 2).sum(axis=2, keepdims=True) / 2 + 1e-30
    own = curves / np.sqrt(variances)
    pooled = curves.sum(axis=1, keepdims=True) / np.sqrt(variances.sum(axis=1, keepdims=True))
    at_pooled = np.take_along_axis(own.real, pooled.real.argmax(axis=2, keepdims=True), 2).clip(0)
    # The difference of two squared z is twice the log of their likelihood ratio.
    gain = own.real.max(axis=2, keepdims=True) ** 2 - at_pooled**2
    zscores = np.where(gain > limits.BETTER_PEAK**2, own, pooled)

    # A peak of height z is placed to 1 / (z frequency) rows, and its envelope to 1 / (z bandwidth).
    height = zscores.real.max(axis=2).clip(1)
    sharpness = (height * bandwidth * limits.NATURAL_SPREAD / frequency) ** 2
    share = limits.ENVELOPE_SHARE * sharpness / (1 + sharpness)
    peak, envelope = grid[zscores.real.argmax(axis=2)], grid[np.abs(zscores).argmax(axis=2)]
    # From the mean of the others to the mean of all.
    offsets = (peak + share * (envelope - peak)) * (1 - 1 / len(spectra))
    return offsets, 1 / (frequency * height), float(frequency)


def beyond_natural(lags: Floats, errors: Floats, frequency: float) -> Indices:
    """Round lags, counted from where most subjects lie, to shifts that are likelier than none.

    A lag x with variance v is a shift of k = round(x) if (x² − (x − k)²) / 2v > log(odds).
    """
    spread = limits.NATURAL_SPREAD / frequency
    ordered = np.sort(lags)
    near = np.abs(ordered[:, None] - ordered) <= 3 * spread
    # Of two equal camps, as in a pair, the earlier is taken to be on time.
    lags = lags - ordered[near[near.sum(axis=1).argmax()]].mean()
    if len(lags) >= limits.FEWEST_FOR_SPREAD:
        lags -= np.mean(lags - _likelier(lags, errors, spread))
        spread = min(spread, np.median(np.abs(lags)) / special.ndtri(0.75))
    return _likelier(lags, errors, spread)


def _likelier(lags: Floats, errors: Floats, spread: float) -> Indices:
    shifts = np.rint(lags).astype(int)
    # The centre is uncertain too, which doubles the variance in a pair.
    variances = (spread**2 + errors**2) * (1 + 1 / max(len(lags) - 1, 1))
    gain = lags**2 - (lags - shifts) ** 2
    return shifts * (gain > 2 * variances * np.log(limits.ODDS_OF_NO_SHIFT))
