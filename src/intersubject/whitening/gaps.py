"""Censored time points, filled from the subject's own recording.

Nothing passes between subjects, so filling cannot make independent people look dependent.

With c the cosine coefficients, P their spectrum and B an orthonormal basis for the whitened
transforms of spikes at the censored times, the expectation given the other times (kriging) is

    c ← P^½ (I − B Bᵀ) P^−½ c.

So filled and whitened rows are white noise with the directions B projected out.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits
from intersubject.whitening.spectrum import pooled_power, smooth


def bridge(segments: Floats, gaps: Flags) -> None:
    """Draw straight lines across the gaps of a (segment, time, region) array, in place."""
    for segment, gap in zip(segments, gaps, strict=True):
        present, absent = np.flatnonzero(~gap), np.flatnonzero(gap)
        if not present.size:
            segment[:] = 0
        elif absent.size:
            place = np.interp(absent, present, np.arange(len(present)))
            before, after = present[place.astype(int)], present[np.ceil(place).astype(int)]
            share = (place % 1)[:, None]
            segment[absent] = (1 - share) * segment[before] + share * segment[after]


def fill_gaps(
    coefficients: Sequence[Floats], gaps: Flags, window: int
) -> tuple[Floats, Floats, Floats]:
    """Give each gap its expected value under the shared spectrum, in place.

    Args:
        coefficients: A (segment, frequency, region) array a subject, with the gaps bridged.
        gaps: Subject × segment × time.
        window: How many frequencies to smooth over.

    Returns:
        The power at each frequency, the smooth spectrum that the filling assumed, and the share
        of each frequency's variance that is lost.
    """
    lost = np.zeros(gaps.shape[-1])
    power = pooled_power(coefficients, lost)
    spectrum = _prior(power, window)
    # Gaps blur the spectrum, and a sharper spectrum fills them better: alternate.
    for _ in range(limits.MOST_FILLING_PASSES if gaps.any() else 0):
        lost = np.mean([fill(*pair, spectrum) for pair in zip(coefficients, gaps, strict=True)], 0)
        power = pooled_power(coefficients, lost)
        sharper = _prior(power, window)
        share, tolerance = limits.SETTLED_SPECTRUM
        if np.quantile(np.abs(np.log(sharper / spectrum)), share) < tolerance:
            break
        spectrum = sharper
    return power, spectrum, lost


def fill(segments: Floats, gaps: Flags, spectrum: Floats) -> Floats:
    """Fill one subject's gaps in place, and return the share of each frequency that is lost."""
    root = np.sqrt(spectrum)[:, None]
    lost = np.zeros(len(spectrum))
    for segment, gap in zip(segments, gaps, strict=True):
        if gap.any():
            basis = _gap_basis(gap, spectrum)
            kind = segment.dtype
            segment -= (basis * root).astype(kind) @ ((basis / root).astype(kind).T @ segment)
            lost += np.vecdot(basis, basis)
    return lost / len(segments)


def lost_directions(gap: Flags, spectrum: Floats, keep: Flags) -> Floats:
    """Return, as columns, the whitened directions among the kept frequencies that a gap empties.

    A band-passed recording is oversampled, so its short gaps empty none.
    """
    basis = _gap_basis(gap, spectrum) * keep[:, None]
    shares, mixes = np.linalg.eigh(basis.T @ basis)
    return basis @ mixes[:, shares > limits.LOST_SHARE]


def _prior(power: Floats, window: int) -> Floats:
    # The mean was removed, but nothing says that the gaps left it at zero.
    spectrum = smooth(np.r_[power.max(), power[1:]], window)
    return spectrum.clip(limits.DEEPEST_SPECTRUM * spectrum.max())


def _gap_basis(gap: Flags, spectrum: Floats) -> Floats:
    """Return an orthonormal basis for the whitened transforms of spikes at the censored times."""
    length = len(gap)
    cosines = np.cos(np.pi / (2 * length) * np.arange(4 * length))
    spikes = cosines[np.outer(np.arange(length), 2 * np.flatnonzero(gap) + 1) % (4 * length)]
    spikes[0] /= np.sqrt(2)
    spikes /= np.sqrt(spectrum)[:, None]
    factor = np.linalg.cholesky(spikes.T @ spikes)
    return linalg.solve_triangular(factor, spikes.T, lower=True, check_finite=False).T
