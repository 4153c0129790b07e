"""A group's covariances band by band, with the mean's taken from the bands that hold signal."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from intersubject.arrays import Floats, Indices
from intersubject.moments.group import gram
from intersubject.parallel import parallel_map
from intersubject.thresholds import group as limits
from intersubject.thresholds.conditional import LEAST_FREE_SHARE
from intersubject.whitening.segments import invert, transform
from intersubject.whitening.table import Rows, by_segment


class BandMoments:
    """Gram matrices of evenly whitened rows, in bands b of frequency.

    Where a band holds no signal, the mean subject's Gram matrix M_b estimates only what the noise's
    R_b estimates N − 1 times better. So C_m is taken from

        Σ_b w_b M_b + (1 − w_b) R_b,

    where w_b is 1 in the band with the most signal and falls with it. It is 1 throughout unless the
    rows have band weights.

    Attributes:
        weights: Each w_b.
        noise: Each R_b.
        mean_rows: The mean subject's cosine coefficients in order of frequency, times √(N w_b).
        band: The band of each of those.
        present: The share of each that has not been projected out as nuisance.
        nuisance: For each segment, its places among them and the directions that were.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, n_rows = rows, len(rows.weights)
        in_time = rows.frequencies is not None
        order = np.argsort(
            rows.times if rows.frequencies is None else rows.frequencies, kind="stable"
        )
        n_bands = int(np.clip(rows.dof // limits.ROWS_A_BAND, 1, limits.MOST_BANDS**in_time))
        self.present = (1 - rows.nuisance_leverage[in_time][order]).clip(LEAST_FREE_SHARE)
        places = by_segment(np.argsort(order), rows.nuisance)
        self.nuisance = [
            (own, transform(basis.copy(), axis=0) if in_time else basis)
            for own, basis in zip(places, rows.nuisance, strict=True)
        ]

        self._spectra = parallel_map(_coefficients, rows.data, replace(rows, data=[]))
        stack = np.stack([spectrum[order] for spectrum in self._spectra], axis=1)
        stack /= np.sqrt(rows.weights[order, None, None]).astype(stack.dtype)
        average = stack.mean(axis=1)
        stack -= average[:, None]
        power = np.vecdot(average, average) * (rows.weights[order] ** limits.SIGNAL_EXPONENT)
        self.band = bins_by_power(power, n_bands)
        emphasis = np.bincount(self.band, rows.weights[order]) / np.bincount(self.band)
        self.weights = (emphasis / emphasis.max()) ** limits.SIGNAL_EXPONENT
        self._gain = np.empty(n_rows)
        self._gain[order] = np.sqrt(self.weights[self.band] / rows.weights[order])
        bands = np.split(stack, np.flatnonzero(np.diff(self.band)) + 1)
        self.noise = np.array(parallel_map(gram, bands), float) / (len(rows.data) - 1)
        self.mean_rows = average * np.sqrt(len(rows.data) * self.weights[self.band, None])

    @property
    def mean(self) -> Floats:
        """The estimate of C_m."""
        return self.mean_rows.T @ self.mean_rows + self.noise_at(1 - self.weights)

    def without_nuisance(self, values: Floats) -> Floats:
        """Project it out again from columns along `mean_rows`, as weighting lets a little leak."""
        values = values.copy()
        for places, basis in self.nuisance:
            values[places] -= basis @ (basis.T @ values[places])
        return values

    def noise_at(self, weights: Floats) -> Floats:
        """Return the sum of the R_b with these weights."""
        return np.tensordot(weights, self.noise, 1)

    @cached_property
    def subjects(self) -> list[Floats]:
        """Each subject's rows in time, with the power of each band weighted by w_b."""
        if not np.ptp(self._rows.weights):
            return self._rows.data
        return parallel_map(_in_time, self._spectra, self._gain, self._rows.nuisance)


def bins_by_power(power: Floats, n_bins: int) -> Indices:
    """Number neighbouring rows in up to `n_bins` bins, narrower where there is more power.

    Half of the bins share out the rows, and half the squared power, of which variances are made.
    """
    squares = ndimage.uniform_filter1d(power.astype(float), 2 * limits.FEWEST_BIN_ROWS + 1) ** 2
    shares = (squares / squares.sum() + 1 / len(power)) * n_bins / 2
    position = np.cumsum(shares.clip(None, 1 / limits.FEWEST_BIN_ROWS))
    bins = ((position - position[0]) * np.ceil(position[-1] - 1e-9) / position[-1]).astype(int)
    return bins - bins[0]


def _coefficients(subject: Floats, rows: Rows) -> Floats:
    return subject if rows.frequencies is None else rows.to_frequencies(subject)


def _in_time(spectrum: Floats, gain: Floats, nuisance: list[Floats]) -> Floats:
    weighted = spectrum * gain[:, None].astype(spectrum.dtype)
    return np.concatenate([invert(part, axis=0) for part in by_segment(weighted, nuisance)])
