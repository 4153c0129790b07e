"""Subjects' Fourier coefficients, and the moments of their surrogates' correlations.

The statistic is the sum, over pairs of subjects, of the products of their series. A surrogate
turns each subject's coefficients by some phase, so the statistic's moments over all possible
surrogates follow from the spectra, without drawing any.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from intersubject.arrays import Floats, run_slices
from intersubject.inference.marginal.group import BLOCK_VALUES, Group

TAPER_ROWS = 10


def frequencies(n_rows: int) -> np.ndarray:
    """Return the frequencies of a run that have a phase: all but zero and Nyquist's."""
    return np.arange(1, (n_rows + 1) // 2)


def coefficients(group: Group, run_lengths: Sequence[int]) -> np.ndarray:
    """Return frequency × subject × region coefficients of all runs, each series with norm 1."""
    runs = []
    for rows, n_rows in zip(run_slices(run_lengths), run_lengths, strict=True):
        series = np.nan_to_num(group.scores[:, rows]) * _taper(n_rows)[:, None]
        runs.append(fft.rfft(series, axis=1)[:, frequencies(n_rows)].swapaxes(0, 1))
    spectra = np.ascontiguousarray(np.concatenate(runs))
    norms = np.sqrt(_power(spectra).sum(axis=0))
    spectra /= np.where(norms > 0, norms, 1)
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
    # Elementary symmetric polynomials of the subjects' powers count pairs, triangles and squares.
    one, two, three, four, squares, doubled = np.zeros((6, *spectra[:, 0].shape))
    for subject in range(spectra.shape[1]):
        power = _power(spectra[:, subject]).astype(float)
        four += three * power
        three += two * power
        two += one * power
        one += power
        doubled += squares * power**2
        squares += power**2
    variance = 2 * two.sum(axis=0)
    variance[variance <= 0] = np.nan
    fourth = (144 * four - 6 * doubled).sum(axis=0)
    return np.sqrt(variance), 12 * three.sum(axis=0) / variance**1.5, fourth / variance**2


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
    deviation = np.sqrt(np.where(twice > 1e-5 * scale, twice / 2, np.nan))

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


def inner(first: np.ndarray, second: np.ndarray) -> Floats:
    """Return the real inner product of each pair of regions, over all the other axes."""
    first, second = (side.reshape(-1, side.shape[-1]) for side in (first, second))
    return (first.T @ second.conj()).real


def middle_rows(run_lengths: Sequence[int]) -> tuple[np.ndarray, list[int]]:
    """Mark the rows that the taper does not mostly fade, and count them in each run."""
    kept = [_taper(n_rows) > 0.4 for n_rows in run_lengths]
    return np.concatenate(kept), [int(rows.sum()) for rows in kept]


def _power(spectra: np.ndarray) -> Floats:
    return spectra.real**2 + spectra.imag**2


def _taper(n_rows: int) -> Floats:
    """Fade a run in and out: its ends hold transients of the scanner and of filters, which all
    subjects share whatever they watch, and a circular shift would join them abruptly."""
    ramp = max(1, min(TAPER_ROWS, n_rows // 10))
    from_end = np.minimum(np.arange(n_rows), np.arange(n_rows)[::-1]) + 0.5
    return (np.sin(np.pi / 2 * np.minimum(from_end / ramp, 1)) ** 2).astype(np.float32)
