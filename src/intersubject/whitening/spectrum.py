"""The spectrum that all regions share, and the frequencies that carry independent information.

Arrays here hold cosine coefficients: one (segment, frequency, region) array a subject.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from intersubject.arrays import Flags, Floats, Indices

Twins = Sequence[Indices | slice]

# Independent values behind each point of a smoothed spectrum, which is then good to about 10%.
_SMOOTHING_DOF = 200
# Rows two apart that are more alike than this are copies of the run's two ends, not data.
_LEAKAGE_SIMILARITY = 0.2
# A frequency this far under the strongest ones holds little but rounding.
_FLOOR = 1e-3


def row_energy(values: Floats) -> Floats:
    """Return the mean square along the last axis."""
    return np.vecdot(values, values).astype(float) / values.shape[-1]


def twin_columns(subjects: Sequence[Floats], twins: Twins) -> list[Floats]:
    """Return each subject's columns for the regions that all of them have."""
    return [subject[..., columns] for subject, columns in zip(subjects, twins, strict=True)]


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
        len(subject) / max(np.mean(_similarity(subject[:, :200], 1) ** 2), 1 / subject.shape[-1])
        for subject in coefficients
    )
    return int(_SMOOTHING_DOF / dof) // 2 * 2 + 3


def smooth(power: Floats, window: int) -> Floats:
    """Average over neighbouring frequencies, in logarithms because filters make steep slopes."""
    logarithm = np.log(power + 1e-12 * power.max() + 1e-300)
    return np.exp(ndimage.uniform_filter1d(logarithm, window, mode="reflect"))


def pooled_power(coefficients: Sequence[Floats], lost: Floats) -> Floats:
    """Return the mean power at each frequency, with the share `lost` to gaps put back."""
    power = np.mean([row_energy(subject).mean(axis=0) for subject in coefficients], axis=0)
    return power / (1 - lost).clip(0.05)


def informative(coefficients: Sequence[Floats], power: Floats, window: int) -> Flags:
    """Return which frequencies a filter has not emptied.

    Power alone cannot tell an emptied band from a steep spectrum. But what is left in an emptied
    band has leaked from the ends of the run, so every second row there shows the same pattern.
    """
    similarity = np.mean([_similarity(subject, 2).mean(axis=0) for subject in coefficients], axis=0)
    similarity = ndimage.median_filter(np.pad(similarity, 1, "edge"), window + 2, mode="reflect")
    level = ndimage.median_filter(power, window, mode="reflect")
    keep = (similarity < _LEAKAGE_SIMILARITY) & (level > _FLOOR * np.quantile(level, 0.97))
    keep[0] = False
    return keep


def _similarity(values: Floats, step: int) -> Floats:
    """Return the cosine between each row and the one `step` further on."""
    energy = row_energy(values) * values.shape[-1]
    products = np.vecdot(values[:, step:], values[:, :-step])
    return products / np.sqrt(energy[:, step:] * energy[:, :-step] + 1e-300)
