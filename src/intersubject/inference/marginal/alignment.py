"""By how many rows each subject is late, from cross-correlations with the others.

With X the subject's whitened coefficients, Y the sum of everyone else's, and w the weights,

    c(τ) = Σ_ω Σ_component w Re(X Y* exp(iωτ))

is the generalised cross-correlation of Knapp and Carter (1976). Its peaks are found first, to the
row, and only where they are beyond chance. Each is then measured finely, and counts as a shift if
it lies outside the spread that people's haemodynamic responses give.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.marginal.fine_lags import beyond_natural, fine_offsets
from intersubject.inference.marginal.lag_spectra import Spectra, advanced, signal_weights
from intersubject.thresholds import shifts as limits


class Alignment(NamedTuple):
    """How subjects line up.

    Attributes:
        shifts: Subject × run: the rows by which each is later than most, or 0.
        agreement: Each subject's cross-correlation with the others at its peak, in standard errors.
    """

    shifts: Indices
    agreement: Floats


class _Peaks(NamedTuple):
    """One subject's move in each run, whether it is beyond chance, and the pooled height."""

    moves: Indices
    clear: Flags
    height: float


def align(spectra: Spectra, reach: int) -> Alignment:
    """Estimate shifts of up to `reach` rows from `whitened_spectra`, which are used up."""
    n_subjects, n_runs = spectra.shape[:2]
    lags = np.zeros((n_subjects, n_runs), int)
    ranks = np.arange(spectra.shape[3], dtype=np.float32)[::-1]
    prior = limits.HALF_WEIGHT_RANK / (limits.HALF_WEIGHT_RANK + ranks)
    clear, heights = _sweep(spectra, lags, prior, reach, limits.FALSE_GROUP_RATE / n_subjects)
    # Each pair enters two subjects' heights.
    if not clear.any() and heights.sum() < limits.CLEAR_AGREEMENT * np.sqrt(2 * n_subjects):
        return Alignment(np.zeros_like(lags), heights)
    # Better alignment gives better weights, and those reveal fainter peaks.
    for _ in range(2):
        before, weights = lags.copy(), signal_weights(spectra)
        clear, heights = _sweep(spectra, lags, weights, reach, limits.FALSE_PEAK_RATE)
        if np.abs(lags - before).max() <= 1:
            break
    # A slow responder's peak is a row late, which blurs the high frequencies until it is undone.
    shifts = _shifts(spectra, lags, clear)
    for _ in range(limits.MOST_SWEEPS):
        if (shifts == lags).all():
            break
        for own, moves in zip(spectra, shifts - lags, strict=True):
            _advance(own, moves)
        lags, shifts = shifts, _shifts(spectra, shifts, clear)
    return Alignment(shifts, heights)


def stragglers(isc: Floats, agreement: Floats) -> Flags:
    """Mark those who reach under half the usual ISC of a group that clearly shares a signal."""
    usual = np.quantile(agreement, 0.75)
    behind = (usual > limits.CLEAR_AGREEMENT) & (agreement < usual - limits.BETTER_PEAK)
    return behind & (isc < np.quantile(isc, 0.75) * limits.STRAGGLER_ISC)


def _shifts(spectra: Spectra, lags: Indices, clear: Flags) -> Indices:
    """Return the shifts of subjects whose peaks are `clear`, and who have been moved by `lags`."""
    offsets, errors, frequency = fine_offsets(spectra, signal_weights(spectra))
    shifts = np.zeros_like(lags)
    for run, found in enumerate(clear.T):
        if found.any():
            measured = (lags + offsets)[found, run]
            shifts[found, run] = beyond_natural(measured, errors[found, run], frequency)
    return shifts


def _advance(own: Spectra, moves: Indices) -> None:
    if moves.any():
        own[:] = advanced(own, moves)


def _sweep(
    spectra: Spectra, lags: Indices, weights: Floats, reach: int, false_rate: float
) -> tuple[Flags, Floats]:
    """Move one subject at a time to their peak, in place, until nobody moves far.

    Returns which peaks are clear, subject × run, and each subject's height over all runs.
    """
    least = -special.ndtri(false_rate / (2 * reach + 1) / lags.shape[1])
    clear, heights = np.zeros(lags.shape, bool), np.zeros(len(lags))
    total = spectra.sum(axis=0)
    for _ in range(limits.MOST_SWEEPS):
        before = lags.copy()
        for subject, own in enumerate(spectra):
            total -= own
            moves, clear[subject], heights[subject] = _peaks(own, total * weights, reach, least)
            _advance(own, moves)
            lags[subject] += moves
            total += own
        if np.abs(lags - before).max() <= 1:
            break
    return clear, heights


def _peaks(own: Spectra, others: Spectra, reach: int, least: float) -> _Peaks:
    """Find one lag for all runs, and another for any run that clearly needs it."""
    candidates = np.arange(-reach, reach + 1)
    curves = fft.irfft(np.vecdot(others, own))[:, candidates]
    runs = np.arange(len(curves))
    common = curves.sum(axis=0).argmax()
    variances = _variances(own, others, np.full(len(runs), candidates[common]))
    pooled = curves.sum(axis=0) / np.sqrt(variances.sum())
    found = bool(pooled[common] > least)
    # A repeating design has several peaks of one height, so another must be clearly higher.
    same_peak = pooled[min(common, reach) : max(common, reach) + 1].min() >= pooled[reach] > 0
    if not found or not (same_peak or pooled[common] - pooled[reach] > limits.BETTER_PEAK):
        common = np.intp(reach)
    places, clear = np.full(len(runs), common), np.full(len(runs), found)
    if len(runs) > 1:
        best = curves.argmax(axis=1)
        errors = np.sqrt(_variances(own, others, candidates[best]))
        heights = curves[runs, best] / errors
        clear |= heights > least
        better = heights - curves[:, common] / errors > limits.BETTER_PEAK
        places = np.where((heights > least) & better, best, places)
    height = curves[runs, places].sum() / np.sqrt(variances.sum())
    return _Peaks(candidates[places], clear, float(height))


def _variances(own: Spectra, others: Spectra, lags: Indices) -> Floats:
    """Return each run's variance of c at its lag, were nothing shared: the largest of three."""
    size = 2 * (own.shape[1] - 1)
    own = advanced(own, lags) if lags.any() else own
    products = own * others.conj()
    # If the components were independent.
    flat = products.reshape(len(own), -1)
    variances = 2 * np.vecdot(flat, flat).real
    # From the part of c that is odd about the lag, to which a shared signal adds nothing.
    variances = np.maximum(variances, 4 * (products.sum(axis=2).imag ** 2).sum(axis=1)) / size**2
    if lags.any():
        # From each row's own product, so that two blinks that happen to meet are no peak.
        terms = np.vecdot(fft.irfft(own, axis=1), fft.irfft(others, axis=1))
        variances = np.maximum(variances, size * terms.var(axis=1))
    return variances + 1e-30
