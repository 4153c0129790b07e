"""Subjects' Fourier coefficients, and the moments of their surrogates' correlations.

The statistic is the sum, over pairs of subjects, of the products of their series. A surrogate
turns each subject's coefficients by some phase, so the statistic's moments over all possible
surrogates follow from the spectra, without drawing any.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from intersubject.arrays import Floats, run_slices
from intersubject.inference.marginal import kernels
from intersubject.inference.marginal.group import BLOCK_VALUES, Group
from intersubject.thresholds.marginal import (
    LEAST_ISFC_VARIANCE,
    MOSTLY_FADED,
    SHARED_BEYOND,
    SMOOTHED_FREQUENCIES,
    TAPER_ROWS,
    TAPER_SHARE,
)


def frequencies(n_rows: int) -> np.ndarray:
    """Return the frequencies of a run that have a phase: all but zero and Nyquist's."""
    return np.arange(1, (n_rows + 1) // 2)


def coefficients(group: Group, run_lengths: Sequence[int]) -> np.ndarray:
    """Return frequency × subject × region coefficients of all runs, each series with norm 1."""
    n_subjects, _, width = group.scores.shape
    counts = [len(frequencies(n_rows)) for n_rows in run_lengths]
    spectra = np.empty((sum(counts), n_subjects, width), np.complex64)
    tapers = [_taper(n_rows) for n_rows in run_lengths]
    for subject, scores in enumerate(group.scores):
        runs = [
            fft.rfft(kernels.tapered(scores[rows], taper), axis=0)[1 : count + 1]
            for rows, taper, count in zip(run_slices(run_lengths), tapers, counts, strict=True)
        ]
        parts = (runs[0] if len(runs) == 1 else np.concatenate(runs)).view(np.float32)
        norms = np.sqrt(np.einsum("fj,fj->j", parts, parts).reshape(width, 2).sum(axis=1))
        scale = np.repeat(1 / np.where(norms > 0, norms, 1), 2)
        np.multiply(parts, scale, out=spectra[:, subject].view(np.float32))
    return spectra


def overlap(data: Sequence[Floats], run_lengths: Sequence[int]) -> float:
    """Return the variance of the statistic in place, relative to its variance once shifted.

    Tapers, and censoring that subjects share, line up only in place.
    """
    present = np.array([~np.isnan(series).all(axis=1) for series in data])
    in_place = shifted = 0.0
    for rows, n_rows in zip(run_slices(run_lengths), run_lengths, strict=True):
        energy = present[:, rows] * _taper(n_rows).astype(float) ** 2
        in_place += (energy.sum(axis=0) ** 2).sum() - (energy**2).sum()
        shifted += (energy.sum() ** 2 - (energy.sum(axis=1) ** 2).sum()) / n_rows
    return in_place / shifted if in_place > 0 else np.nan


def isc_moments(spectra: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Return each region's standard deviation, skewness and excess kurtosis under random phases."""
    two, three, four, doubled = kernels.power_polynomials(spectra)
    variance = np.where(two > 0, 2 * two, np.nan)
    return np.sqrt(variance), 12 * three / variance**1.5, (144 * four - 6 * doubled) / variance**2


def isfc_moments(near: np.ndarray, far: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Return the same for each pair of regions.

    The standard deviation is exact. The shape is that of the two regions' own statistics, mixed
    as for Gaussian series that have the regions' correlation within subjects.
    """
    n_frequencies = len(near)
    power_a, power_b = _power(near), _power(far)
    pooled_a, pooled_b = power_a.sum(axis=1), power_b.sum(axis=1)
    scale = (pooled_a.T @ pooled_b).astype(float)
    twice = scale - inner(power_a, power_b) - inner(near**2, far**2)
    at_once = max(1, BLOCK_VALUES // 8 // scale.size)
    for start in range(0, n_frequencies, at_once):
        rows = slice(start, start + at_once)
        cross = near[rows].swapaxes(1, 2) @ far[rows].conj()
        twice += np.einsum("fjk,fjk->jk", cross, cross).real
    deviation = np.sqrt(np.where(twice > LEAST_ISFC_VARIANCE * scale, twice / 2, np.nan))

    # The third cumulant weights each frequency by its power.
    a, b = near * pooled_a[:, None], far * pooled_b[:, None]
    norms = np.outer(*(np.sqrt(_power(side).sum(axis=(0, 1), dtype=float)) for side in (a, b)))
    rho = inner(a, b) / np.where(norms > 0, norms, 1)
    (_, skew_a, kurtosis_a), (_, skew_b, kurtosis_b) = isc_moments(near), isc_moments(far)
    second = (1 + rho**2) / 2
    skewness = np.sqrt(np.outer(skew_a, skew_b)) * (3 * rho + rho**3) / 4 / second**1.5
    kurtosis = np.sqrt(np.outer(np.maximum(kurtosis_a, 0), np.maximum(kurtosis_b, 0)))
    kurtosis *= (1 + 6 * rho**2 + rho**4) / 8 / second**2
    return deviation, np.nan_to_num(skewness), np.nan_to_num(kurtosis)


def shared_variance(near: np.ndarray, far: np.ndarray, overlap: float) -> Floats:
    """Return the variance that each pair of regions' statistic gains from unrelated shared signals.

    Surrogates also undo what subjects share within each region, so they understate the variance up
    to N²-fold for regions that follow the stimulus. With q the sum of subjects' powers at a
    frequency, and e the excess of their sum's power over that, the gain is

        ½ Σ_f (N − 2) / N · (e_j q_k + q_j e_k) + (N² − 3N + 3) / (N² − N) · e_j e_k.
    """
    n = near.shape[1]
    (own_a, shared_a), (own_b, shared_b) = (_shared_power(x, overlap) for x in (near, far))
    mixed = shared_a.T @ own_b + own_a.T @ shared_b
    gain = (n - 2) / n * mixed + (n * n - 3 * n + 3) / (n * n - n) * shared_a.T @ shared_b
    return np.maximum(gain / 2, 0)


def _shared_power(spectra: np.ndarray, overlap: float) -> tuple[Floats, Floats]:
    """Return q, and e smoothed over frequencies and shrunk to zero where it may be chance."""
    own = _power(spectra).sum(axis=1, dtype=float)
    excess = _power(spectra.sum(axis=1)) - own
    with np.errstate(invalid="ignore", divide="ignore"):
        zscore = np.nan_to_num(excess.sum(axis=0) / isc_moments(spectra)[0] / np.sqrt(overlap))
    weight = 1 - (SHARED_BEYOND / np.maximum(zscore, SHARED_BEYOND)) ** 2
    shared, usual = (ndimage.uniform_filter1d(x, SMOOTHED_FREQUENCIES, 0) for x in (excess, own))
    return own, weight * own * shared / np.maximum(usual, 1e-12)


def inner(first: np.ndarray, second: np.ndarray) -> Floats:
    """Return the real inner product of each pair of regions, over all the other axes."""
    first, second = (side.reshape(-1, side.shape[-1]) for side in (first, second))
    return (first.T @ second.conj()).real


def middle_rows(run_lengths: Sequence[int]) -> tuple[np.ndarray, list[int]]:
    """Mark the rows that the taper does not mostly fade, and count them in each run."""
    kept = [_taper(n_rows) > MOSTLY_FADED for n_rows in run_lengths]
    return np.concatenate(kept), [int(rows.sum()) for rows in kept]


def _power(spectra: np.ndarray) -> Floats:
    return spectra.real**2 + spectra.imag**2


def _taper(n_rows: int) -> Floats:
    """Fade a run in and out: its ends hold transients of the scanner and of filters, which all
    subjects share whatever they watch, and a circular shift would join them abruptly."""
    ramp = max(1, min(TAPER_ROWS, int(n_rows * TAPER_SHARE)))
    from_end = np.minimum(np.arange(n_rows), np.arange(n_rows)[::-1]) + 0.5
    return (np.sin(np.pi / 2 * np.minimum(from_end / ramp, 1)) ** 2).astype(np.float32)
