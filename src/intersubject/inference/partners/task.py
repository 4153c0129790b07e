"""What follows the task: the mean over dyads, or over trials, at each moment.

Taking it from both roles double-centres the table of every A with every B. The sum over real pairs
then has mean zero under re-pairing (Hoeffding, 1951), whatever the task. Arrays are unit × row ×
channel, where a unit is a dyad or a trial.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from intersubject.arrays import Flags, Floats
from intersubject.inference.partners.products import (
    Profiles,
    products,
    spectrum_of,
    squared,
    variances,
)
from intersubject.thresholds.dyads import NOISE_NEIGHBOURS, TASK_DAMPING, TASK_POWER


class Shared(NamedTuple):
    """For each edge, the sum of products over mismatched units, its variance, and its rows."""

    total: np.ndarray
    variance: Floats
    n_rows: float


def centred(rows: np.ndarray, present: Flags) -> np.ndarray:
    """Subtract the mean of the units present at each row, and restore the variance that it took."""
    counts = present.sum(axis=0)
    scale = present * np.sqrt(counts / np.where(counts > 1, counts - 1, np.inf))
    result = rows - rows.sum(axis=0) / counts.clip(1).astype(np.float32)[:, None]
    result *= scale.astype(np.float32)[..., None]
    return result


def inflation(present: Flags) -> float:
    """Return the factor by which a sum over centred units varies more than its terms suggest."""
    counts = present.sum(axis=0)
    counts = counts[counts > 1]
    return float((counts**2 / (counts - 1)).sum() / counts.sum())


def damped(rows: np.ndarray, present: Flags, total: np.ndarray) -> np.ndarray:
    """Damp, in centred rows, the frequencies at which the units' `total` shows a clear response.

    People respond with their own gain and delay, so centring leaves part of the response. That
    would not bias the test, but it would make strangers vary more and so cost power.
    """
    coefficients = spectrum_of(rows)
    power = squared(coefficients).sum(axis=0, dtype=float)
    noise = ndimage.uniform_filter1d(power, NOISE_NEIGHBOURS, axis=0, mode="reflect").clip(1e-30)
    excess = (squared(spectrum_of(total[None])[0]) / noise).clip(max=1e30).astype(np.float32)
    coefficients /= 1 + (excess > TASK_POWER) * excess * np.float32(TASK_DAMPING / len(rows))
    inverse = fft.ifft if np.iscomplexobj(rows) else fft.irfft
    return inverse(coefficients, rows.shape[1], axis=1) * present[..., None]


def shared(roles: list[np.ndarray], present: Flags, noise: list[Profiles]) -> Shared:
    """Sum the products of all mismatched units, given the rows before and after centring.

    The null hypothesis is that one of the two channels does not follow the task. The variance is
    that of one role's total against the other's noise, whichever way round gives more.
    """
    totals = [Profiles.of(rows.sum(axis=0, keepdims=True)) for rows in roles]
    matched = products(*(rows.reshape(1, -1, rows.shape[2]) for rows in roles))
    pooled = [
        Profiles(
            part.rows,
            part.in_time.sum(axis=0, keepdims=True),
            part.in_frequency.sum(axis=0, keepdims=True) / present.any(axis=1).sum(),
        )
        for part in noise
    ]
    variance = np.maximum(variances(totals[0], pooled[1]), variances(pooled[0], totals[1]))
    counts = present.sum(axis=0)
    n_rows = float((counts * (counts - 1)).sum())
    total = products(totals[0].rows, totals[1].rows) - matched
    return Shared(total[0], variance[0] * n_rows / (counts**2).sum(), n_rows)
