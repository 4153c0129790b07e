"""The spectrum that all regions share, and the frequencies that carry independent information.

Arrays here hold cosine coefficients: one (segment, frequency, region) array a subject.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Flags, Floats, Indices
from intersubject.thresholds import whitening as limits

CommonRegions = Sequence[Indices | slice]
"""For each subject, the columns of the regions that all have."""


def row_energy(values: Floats) -> Floats:
    """Return the mean square along the last axis."""
    return np.vecdot(values, values).astype(float) / values.shape[-1]


def common_columns(subjects: Sequence[Floats], common: CommonRegions) -> list[Floats]:
    """Return each subject's columns for the regions that all of them have."""
    return [subject[..., columns] for subject, columns in zip(subjects, common, strict=True)]


def total(parts: Sequence[Floats]) -> Floats:
    """Return the sum of arrays of one shape, without stacking them."""
    result = parts[0].copy()
    for part in parts[1:]:
        result += part
    return result


def smoothing_window(coefficients: Sequence[Floats]) -> int:
    """Return the odd number of neighbouring frequencies that gives a steady estimate."""
    # Unrelated rows in k dimensions have a mean squared cosine of 1/k.
    dof = sum(
        len(subject) / max(np.mean(_similarity(subject, 1) ** 2), 1 / subject.shape[-1])
        for subject in (whole[:, : limits.PROBED_FREQUENCIES] for whole in coefficients)
    )
    return int(limits.SMOOTHING_DOF / dof) // 2 * 2 + 3


def smooth(power: Floats, window: int) -> Floats:
    """Average over neighbouring frequencies, in logarithms because filters make steep slopes."""
    logarithm = np.log(power + 1e-12 * power.max() + 1e-300)
    return np.exp(ndimage.uniform_filter1d(logarithm, window, mode="reflect"))


def pooled_power(coefficients: Sequence[Floats], lost: Floats) -> Floats:
    """Return the periodogram P(f) = mean(c(f)²) / (1 − lost(f)), over subjects and regions.

    `lost` is the share of each frequency's variance that gaps have taken.
    """
    power = np.mean([row_energy(subject).mean(axis=0) for subject in coefficients], axis=0)
    return power / (1 - lost).clip(limits.LEAST_PRESENT)


def passband(
    coefficients: Sequence[Floats], power: Floats, window: int, floor: float = limits.POWER_FLOOR
) -> Flags:
    """Return which frequencies a filter has not emptied.

    Power alone cannot tell an emptied band from a steep spectrum. But what is left in an emptied
    band has leaked from the ends of the run, so every second row there shows the same pattern.
    """
    similarity = np.mean([_similarity(subject, 2).mean(axis=0) for subject in coefficients], axis=0)
    similarity = ndimage.median_filter(np.pad(similarity, 1, "edge"), window + 2, mode="reflect")
    level = ndimage.median_filter(power, window, mode="reflect")
    least = floor * np.quantile(level, limits.STRONGEST_QUANTILE)
    keep = (similarity < limits.LEAKAGE_SIMILARITY) & (level > least)
    keep[0] = False
    return keep


def _similarity(values: Floats, step: int) -> Floats:
    """Return the cosine between each row and the one `step` further on."""
    energy = np.vecdot(values, values).astype(float)
    products = np.vecdot(values[:, step:], values[:, :-step])
    return products / np.sqrt(energy[:, step:] * energy[:, :-step] + 1e-300)
