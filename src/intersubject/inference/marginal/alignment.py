"""How well, and at what lag, each subject lines up with the others."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from intersubject.arrays import Floats, Indices, run_slices
from intersubject.inference.marginal.group import Group

MAX_LAG = 60
_MAX_REGIONS = 400
_CLEAR = 5.0
"""Standard errors above which a peak, picked from many lags and subjects, is not chance."""


def align(data: Sequence[Floats], run_lengths: Sequence[int]) -> tuple[Floats, Indices, Indices]:
    """Cross-correlate each subject with the others, over all regions at once.

    Returns:
        Each subject's agreement with the others at lag 0, in standard errors; the lag at which it
        peaks, positive for a late subject and 0 without a clear peak; and, subject × run, the lags
        that fit far better than 0 does (else 0).
    """
    stride = -(-data[0].shape[1] // _MAX_REGIONS)
    scores = Group.of(data, run_lengths, slice(None, None, stride)).scores
    reach = min(MAX_LAG, max(run_lengths) // 4)
    lags = np.arange(-reach, reach + 1)
    curves, variances = np.zeros((len(data), len(lags))), np.zeros(len(data))
    shifts = np.zeros((len(data), len(run_lengths)), int)
    for run, rows in enumerate(run_slices(run_lengths)):
        if run_lengths[run] < 3:
            continue
        size = 2 * fft.next_fast_len((run_lengths[run] + reach + 1) // 2, real=True)
        size = max(size, 2 * reach + 2)
        spectra = np.stack([fft.rfft(_changes(x), size, axis=0) for x in scores[:, rows]])
        curve, variance = _against_others(spectra, lags)
        curves += curve
        variances += variance
        shifts[:, run] = _shifts_in_run(spectra, curve, variance, lags)
    zscores = _standardised(curves, variances)
    # A shift that all runs share may be clear only once they are pooled.
    if len(run_lengths) > 1 and not shifts.any():
        shifts += _clear_shifts(zscores, lags)[:, None]
    best = np.where(zscores.max(axis=1) > _CLEAR, lags[zscores.argmax(axis=1)], 0)
    return zscores[:, reach], best, shifts


def stragglers(isc: Floats, agreement: Floats) -> np.ndarray:
    """Mark those who reach under half the usual ISC of a group that clearly shares a signal."""
    usual = np.quantile(agreement, 0.75)
    return (usual > _CLEAR) & (agreement < usual - 3) & (isc < np.quantile(isc, 0.75) * 0.45)


def _changes(scores: Floats) -> Floats:
    """Differences from row to row sharpen the peak, which slow signals would blur."""
    changes = np.nan_to_num(np.diff(scores, axis=0), copy=False)
    if changes.shape[1] >= 20:
        changes -= changes.mean(axis=1, keepdims=True)  # Motion moves all regions at once.
    return changes


def _against_others(spectra: np.ndarray, lags: Indices) -> tuple[Floats, Floats]:
    total = spectra.sum(axis=0)
    curves = fft.irfft([np.vecdot(total - own, own) for own in spectra])
    # The median ignores the peak.
    return curves[:, lags], (1.4826 * np.median(np.abs(curves), axis=1)) ** 2


def _standardised(curves: Floats, variances: Floats) -> Floats:
    return curves / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]


def _clear_shifts(zscores: Floats, lags: Indices) -> Indices:
    peak, aligned, lag = zscores.max(axis=1), zscores[:, len(lags) // 2], lags[zscores.argmax(1)]
    # People's haemodynamic delays differ by a row or so.
    clear = (peak > _CLEAR) & (aligned < np.minimum(0.6 * peak, peak - 3)) & (np.abs(lag) > 1)
    return np.where(clear, lag, 0)


def _shifts_in_run(
    spectra: np.ndarray, curves: Floats, variances: Floats, lags: Indices
) -> Indices:
    """Set the clearest case aside and look again, since it makes the others seem shifted too."""
    shifts, left = np.zeros(len(spectra), int), np.arange(len(spectra))
    while True:
        zscores = _standardised(curves, variances)
        found = _clear_shifts(zscores, lags)
        if not found.any() or len(left) == 2:
            shifts[left] = found
            return shifts
        gain = zscores.max(axis=1) - zscores[:, len(lags) // 2]
        worst = np.where(found, gain, 0).argmax()
        shifts[left[worst]] = found[worst]
        left = np.delete(left, worst)
        curves, variances = _against_others(spectra[left], lags)
