"""Whitened Fourier coefficients, from which subjects' cross-correlations are read.

Spectra here are subject × run × frequency × component, with the strongest component last.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from intersubject.arrays import Flags, Floats, Indices, run_slices
from intersubject.thresholds import shifts as limits
from intersubject.thresholds.resolution import POOLED_ROWS

Spectra = NDArray[np.complex64]


def whitened_spectra(
    scores: Sequence[Floats], present: Sequence[Flags], run_lengths: Sequence[int], reach: int
) -> Spectra:
    """Transform the changes from row to row of the leading components, and flatten their power.

    Args:
        scores: One time × region array of z-scores a subject, with zeros where it has no values.
        present: For each subject, the rows that are not censored.
        run_lengths: Rows in each run.
        reach: Zeros to add to each run, so that lags up to this do not wrap around.
    """
    axes = _leading_axes(scores)
    size = 2 * fft.next_fast_len((max(run_lengths) + reach + 1) // 2, real=True)
    taper = np.concatenate([_taper(length) for length in run_lengths])
    spectra = np.empty((len(scores), len(run_lengths), size // 2 + 1, axes.shape[1]), np.complex64)
    padded = np.zeros((len(run_lengths), size, axes.shape[1]), np.float32)
    power = np.zeros(spectra.shape[2:], np.float32)
    for subject, rows, own in zip(scores, present, spectra, strict=True):
        changes = np.diff(subject @ axes, axis=0, prepend=np.float32(0))
        changes[~(rows & np.roll(rows, 1))] = 0
        changes *= (taper * _damping(changes))[:, None]
        for run, block in zip(run_slices(run_lengths), padded, strict=True):
            block[: run.stop - run.start] = changes[run]
        own[:] = fft.rfft(padded, axis=1)
        power += (np.abs(own) ** 2).mean(axis=0) / len(scores)
    power = _smooth(power)
    spectra *= (power + limits.SPECTRUM_FLOOR * power.max(axis=0) + 1e-30) ** -0.5
    return spectra


def signal_weights(spectra: Spectra) -> Floats:
    """Return frequency × component weights, in proportion to the share that is common.

    For a weak signal these are the maximum-likelihood weights of Knapp and Carter (1976). They are
    a product of one curve and one value a component, which leaves little room to fit noise.
    """
    n_subjects, n_runs, n_frequencies, n_components = spectra.shape
    n_pairs = n_subjects * (n_subjects - 1)
    own = sum((np.abs(subject) ** 2).mean(axis=0) for subject in spectra)
    shared = ((np.abs(spectra.sum(axis=0)) ** 2).mean(axis=0) - own) / n_pairs
    # A Gaussian kernel averages 2√π σ values.
    averaged = max(2 * np.sqrt(np.pi) * limits.SMOOTHING * n_frequencies, 1)
    error = (n_pairs * n_runs * n_components * averaged) ** -0.5
    by_frequency = (_smooth(shared.mean(axis=1)) - limits.SHARED_BAND_ERRORS * error).clip(0)
    # Beyond the main band, what passes by chance would be magnified when the peak is sharpened.
    bands = np.cumsum(by_frequency == 0)
    by_frequency[bands > bands[by_frequency.argmax()]] = 0
    weights = np.outer(by_frequency, (by_frequency @ shared).clip(0))
    return (weights / weights.max() if weights.any() else weights + 1).astype(np.float32)


def frequencies(n_frequencies: int) -> Floats:
    """Return the radians a row of each coefficient."""
    return np.linspace(0, np.pi, n_frequencies)


def advanced(spectra: Spectra, lags: Indices) -> Spectra:
    """Move each run of one subject earlier by its lag."""
    phases = np.exp(1j * np.outer(lags, frequencies(spectra.shape[1])))
    return spectra * phases.astype(np.complex64)[..., None]


def _leading_axes(scores: Sequence[Floats]) -> Floats:
    """Return region × component weights that give components of equal variance."""
    stride = -(-len(scores) * len(scores[0]) // POOLED_ROWS)
    rows = np.concatenate([own[place % stride :: stride] for place, own in enumerate(scores)])
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(float) / len(rows))
    kept = np.flatnonzero(variances > limits.EMPTY_COMPONENT * variances.mean())
    kept = kept[-limits.COMPONENTS :]
    return (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)


def _taper(length: int) -> Floats:
    """Rise from 0 at a run's first row, which has no change, and fall again at its end."""
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1])
    ramp = max(min(limits.TAPERED_ROWS, length // 10), 1)
    return np.sin(np.pi / 2 * np.minimum(from_end / ramp, 1)).astype(np.float32) ** 2


def _damping(changes: Floats) -> Floats:
    """Return row weights that give each subject the same typical energy, and cap loud rows."""
    energy = np.vecdot(changes, changes)
    typical = np.median(energy[energy > 0]) if energy.any() else 1
    return np.maximum(energy / limits.LOUDEST_ROW, typical) ** -0.5


def _smooth(values: Floats) -> Floats:
    # Three boxes of width 2σ make a bell, at a cost that does not grow with its width.
    width = int(limits.SMOOTHING * len(values)) * 2 + 1
    for _ in range(3):
        values = ndimage.uniform_filter1d(values, width, axis=0)
    return values
