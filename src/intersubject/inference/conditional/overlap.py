"""How much an edge's variance grows because its two residuals are loud in the same rows.

Whitening evens out the average region. What is left differs between regions and over time. Take
independent unit residuals u and v, whose rows have the variances uₜ² and vₜ². Their product has the
variance Σₜ uₜ² vₜ². That is 1 / ν for even rows, so it grows by the overlap

    O = ν Σₜ uₜ² vₜ² / mₜ,

where mₜ is the share of row t that the regression leaves free, and ν = Σₜ mₜ. With cosine
coefficients as the rows this is Bartlett's (1935) correction for autocorrelation. With time points
it is White's (1980) for unequal variances. The factor of an edge is

    f = (1 + c (O_time − 1)) (1 + c (O_frequency − 1)) (1 + c (o_time o_frequency − 1)).

The O are those of the average edge, row by row. The o are the edge's own, in coarse bins and
relative to the average edge's. And c = n / ν restores the unevenness that the regression scatters.
"""

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.pairs import Block, Pairs
from intersubject.thresholds.conditional import (
    BINS_A_ROOT,
    BURST_LAGS,
    LEAST_FREE_SHARE,
    LEAST_OWN_FACTOR,
    MOST_BINS,
    ROWS_A_BIN,
)
from intersubject.whitening.table import Rows


class Overlap:
    """Variance factors for pairs of residuals, from their profiles in time and in frequency.

    Attributes:
        common: The factor of the average edge.
        effective_rows: What an inverse Gram matrix must be multiplied by to estimate a precision.
    """

    def __init__(self, rows: Rows, residuals: Floats, variables: Floats, sample: Block) -> None:
        """Take unit residuals, orthonormal variables, and pairs that stand for the average edge."""
        self._sample = sample
        self._profiles: list[Floats] = []
        in_time, in_frequency = rows.nuisance_leverage
        free = _free(variables, in_time)
        correlated = self._correlated(residuals, variables, free.sum())
        # The regression scatters part of each row's unevenness over all others, out of sight.
        self._unseen = rows.dof / free.sum()
        in_bursts = self._overlap(residuals, free, np.arange(len(free))) - 1
        self._common_in_time = max(1 + in_bursts - 2 * correlated, 1.0)
        in_bands, lags = 0.0, 0
        if rows.frequencies is not None:
            lags = min(BURST_LAGS, len(free) // 20)
            in_bursts += self._bursts(rows, residuals, variables, free, lags)
            free = _free(rows.to_frequencies(variables), in_frequency)
            order = np.argsort(rows.frequencies, kind="stable")
            in_bands = (
                self._overlap(rows.to_frequencies(residuals), free, order) - 1 - 2 * correlated
            )
        # Each of the lags from −L to L holds twice what `correlated` measures, of which the overlap
        # in frequency is part. Solving for the overlap in time gives this.
        near = 2 * (lags + 1)
        in_bursts = (in_bursts - near * correlated + near * in_bands / free.sum()) / (
            1 - near / len(free)
        )
        self.common = max((1 + self._unseen * in_bursts) * (1 + self._unseen * in_bands), 1.0)
        self.effective_rows = _weighted_sum(free, rows)

    def factor(self, pairs: Pairs) -> Floats:
        """Return the variance factor of each pair of different nodes."""
        return self._combined([pairs.dot(profile, profile) for profile in self._profiles])

    def in_time(self, pairs: Pairs) -> Floats:
        """Return the part of `factor` from single time points, for a variance with its own c."""
        own = pairs.dot(self._profiles[0], self._profiles[0])
        return self._combined([own]) * (self._common_in_time / self.common)

    def own_factor(self) -> Floats:
        """Return the factor of each node with itself, less what its profile's noise adds."""
        dof = self.effective_rows
        own = [(p**2).sum(axis=0) / (1 + 2 * (len(p) - 1) / (dof + 2)) for p in self._profiles]
        return self._combined(own)

    def _combined(self, own: list[Floats]) -> Floats:
        return self.common * (1 + self._unseen * (np.prod(own, axis=0) - 1)).clip(LEAST_OWN_FACTOR)

    def _correlated(self, residuals: Floats, variables: Floats, dof: float) -> float:
        """Return what any two rows seem to share only because the residuals correlate.

        For Gaussian residuals with correlation r, E[u²v²] = 1 + 2r² (Isserlis, 1918). True edges
        give r², and so does lying among the variables, as an active node's residual does.
        """
        first, second = (residuals[:, nodes] for nodes in self._sample)
        among = sum(((variables.T @ side) ** 2).sum() / side.shape[1] for side in (first, second))
        return float(np.mean((first.T @ second) ** 2) + (among - 1) / dof)

    def _overlap(self, residuals: Floats, free: Floats, order: Indices) -> float:
        """Return O for these rows, and keep each node's profile, whose products are the o."""
        squares = residuals * residuals
        first, second = (squares[:, nodes].sum(axis=1, dtype=float) for nodes in self._sample)
        first, second = first / first.sum(), second / second.sum()
        n_bins = int(min(free.sum() / ROWS_A_BIN + 1, BINS_A_ROOT * np.sqrt(free.sum()), MOST_BINS))
        # Bins hold equal shares of the degrees of freedom.
        position = np.cumsum(free[order]) - free[order] / 2
        bins = np.zeros((n_bins, len(order)))
        bins[(position * n_bins / free.sum()).astype(int), order] = 1
        bins /= np.sqrt(bins @ free)[:, None]
        average = (bins @ first) @ (bins @ second)
        self._profiles.append(bins.astype(squares.dtype) @ squares / np.sqrt(average))
        return float(free.sum() * (first * second / free).sum())

    def _bursts(
        self, rows: Rows, residuals: Floats, variables: Floats, free: Floats, lags: int
    ) -> float:
        """Return what nearby rows that covary in both residuals add to O_time.

        That is 2ν Σ_l Σₜ (uₜ uₜ₊ₗ)(vₜ vₜ₊ₗ) / √(mₜ mₜ₊ₗ) over lags l (Newey and West, 1987).
        """
        dof, gain = free.sum(), 0.0
        sides = [residuals[:, nodes] for nodes in self._sample]
        for lag in range(1, lags + 1):
            # The regression itself makes rows covary, and the degrees of freedom allow for that.
            projected = np.vecdot(variables[lag:], variables[:-lag])
            projected = (projected + rows.nuisance_covariance(lag)) / dof
            first, second = (
                np.vecdot(side[lag:], side[:-lag]) / side.shape[1] + projected for side in sides
            )
            scale = np.sqrt(np.maximum(free[lag:] * free[:-lag], 0.1))
            # What is steady over time is counted in the frequency domain.
            gain += 2 * dof * ((first - first.mean()) * (second - second.mean()) / scale).sum()
        return gain


def effective_rows(rows: Rows, variables: Floats) -> float:
    """Return `Overlap.effective_rows` for other orthonormal variables along a time series."""
    return _weighted_sum(_free(rows.to_frequencies(variables), rows.nuisance_leverage[1]), rows)


def _weighted_sum(free: Floats, rows: Rows) -> float:
    """Return Σ mₜ wₜ, with the band weights w scaled to a mean of 1 over the rows that exist."""
    present = 1 - rows.nuisance_leverage[1]
    return float(free @ rows.weights * present.sum() / (present @ rows.weights))


def _free(variables: Floats, nuisance_leverage: Floats) -> Floats:
    """Return the share of each row that the regression leaves to the residuals."""
    return (1 - nuisance_leverage - np.vecdot(variables, variables)).clip(LEAST_FREE_SHARE)
