"""Sums of products between two people's residuals, and their variance if the two are unrelated.

For unrelated u and v, the sum S = Σ u v̄ over n rows has a variance of about

    V = Σₜ |uₜ|² |vₜ|² · n Σ_f |U_f|² |V_f|² / (Σ_f |U_f|² Σ_f |V_f|²)

where U and V are Fourier transforms. The first factor allows for moments that are loud in both, and
the second (Bartlett, 1935) for frequencies that are.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from intersubject.arrays import Floats


class Profiles(NamedTuple):
    """Residuals, each array unit × row × channel. A unit is a dyad or a trial.

    Attributes:
        rows: The residuals.
        in_time: Their squares.
        in_frequency: Their power, scaled so that products of two sum to Bartlett's factor.
    """

    rows: np.ndarray
    in_time: Floats
    in_frequency: Floats

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """Find where in time and in frequency the residuals are loud."""
        power = squared(spectrum_of(rows))
        power *= np.sqrt(power.shape[1]) / column_sums(power).clip(1e-30)[:, None]
        return cls(rows, squared(rows), power)

    def units(self, chosen: slice) -> Self:
        """Return some of the units."""
        return type(self)(*(part[chosen] for part in self))


def squared(values: np.ndarray) -> Floats:
    """Return squared magnitudes."""
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


def column_sums(values: Floats) -> Floats:
    """Sum unit × row × channel over rows, which a product does faster than `sum`."""
    return np.ones(values.shape[1], values.dtype) @ values


def spectrum_of(rows: np.ndarray) -> np.ndarray:
    """Return the Fourier transform along rows, one-sided if they are real."""
    return (fft.fft if np.iscomplexobj(rows) else fft.rfft)(rows, axis=1)


def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return S for each unit and edge. Its angle is the phase by which the second follows."""
    return (first.mT @ second.conj()).astype(np.result_type(first, float))


def variances(first: Profiles, second: Profiles) -> Floats:
    """Return V for each unit and edge."""
    in_time = (first.in_time.mT @ second.in_time).astype(float)
    return in_time * (first.in_frequency.mT @ second.in_frequency)


def without_own_coupling(variance: Floats, sums: np.ndarray, energy: Floats) -> Floats:
    """Take from V what the coupling itself adds, given the product of the two sums of squares.

    A correlation r makes the same moments loud in both, by a factor 1 + 2r² (1 + r² if complex),
    and the same frequencies by 1 + r². That would cap the z-score of a strong edge. V does not fall
    under the typical edge's, so that its own noise cannot make an edge.
    """
    coupling = (squared(sums) - variance).clip(0) / energy
    added = (1 + coupling) * (1 + coupling * (1 if np.iscomplexobj(sums) else 2))
    typical = np.median(variance / energy, axis=(1, 2), keepdims=True) * energy
    return np.maximum(variance / added, np.minimum(variance, typical))


def repaired(first: Profiles, second: Profiles, shift: int) -> tuple[np.ndarray, Floats]:
    """Return S and V between each unit of the first and the second's unit `shift` further on."""
    halves = [
        (first.units(slice(None, -shift)), second.units(slice(shift, None))),
        (first.units(slice(-shift, None)), second.units(slice(None, shift))),
    ]
    return (
        np.concatenate([products(a.rows, b.rows) for a, b in halves]),
        np.concatenate([variances(a, b) for a, b in halves]),
    )
