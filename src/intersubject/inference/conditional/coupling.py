"""Test whether the stimulus couples two different regions.

If each region followed a signal of its own, the mean subject's covariance C_m would be the noise's,
C_r, plus a diagonal D. Fit D so that P = (C_r + D)⁻¹ has the diagonal of C_m⁻¹. With r and r₀ the
partial correlations of C_m⁻¹ and of P, the coupling is

    κ = atanh(r) − atanh(r₀).

Intrinsic connectivity is in both terms, and cancels. `BandMoments` says how C_m is estimated.

A regression discounts each row by its leverage h, so the inverse of a sample's C_m tends to that
of Σ_t (1 − h_t) cov(row t) (Silverstein and Bai, 1995). C_r is discounted in the same way, which
takes the bias of inverting out of κ. Its variance over time is

    v_jᵀ [(I − H) ∘ (I − H)]⁻¹ v_k · f · [1 − q_j q_k + q_j q_k b (1 + (1 − h) / (N − 1))].

The first factor is the Hadamard estimator (Dobriban and Su, arXiv:1807.00347), for the hat matrix
H and the residuals' power v at each frequency. For even spectra it is Fisher's 1 / (n − a). Then f
is the overlap in time, q_j the share of noise in region j's residual, and b allows for subjects who
dominate a region. The last term is the error of C_r. Among few regions, fitting D lowers it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.echoes import without_echoes
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.inverse import Inverse
from intersubject.inference.conditional.tested import t_to_z
from intersubject.inference.multiplicity import null_share, two_sided
from intersubject.inference.statistics import Statistics
from intersubject.moments.bands import BandMoments, bins_by_power
from intersubject.moments.group import GroupMoments
from intersubject.thresholds import group as limits
from intersubject.thresholds.conditional import LEAST_FREE_SHARE, NO_VARIANCE


class CouplingFit(NamedTuple):
    """The couplings of all pairs, as matrices with NaN on the diagonal.

    Attributes:
        estimate: κ.
        variance: Its variance over time.
        dof: Degrees of freedom of a t distribution that has its tails.
        mean: The inverse of C_m.
        null: The inverse of C_r + D.
        bands: The moments behind them.
        free_share: 1 − h, in the bands that hold the signal.
        common: The most that a removed common signal can still add to each κ.
        signal_shares: Each 1 − q_j.
    """

    estimate: Floats
    variance: Floats
    dof: Floats
    mean: Inverse
    null: Inverse
    bands: BandMoments
    free_share: float
    common: Floats
    signal_shares: Floats


def fit_coupling(model: GroupModel, conditioning: Conditioning) -> CouplingFit:
    """Estimate every coupling, given the conditioning set that the screen chose for the edges."""
    rows, bands = model.rows, BandMoments(model.rows)
    plain = model.mean_fit(conditioning)
    removed = _removed_direction(model.moments.noise)
    common = _common_signals(model.moments, removed)
    if common.size:
        conditioning = conditioning.with_common(model.sides[0], common)
    hidden = limits.COMMON_VARIANCE * np.trace(model.moments.noise) * common @ common.T
    mean = Inverse(bands.mean + hidden, conditioning)
    variables = mean.regression.orthonormal(bands.mean_rows @ conditioning.basis)
    # Weighting lets a little leak into the rows that hold nuisance, which have no room for it.
    room = (1 - LEAST_FREE_SHARE) * bands.present
    variables *= np.sqrt(room / np.maximum(np.vecdot(variables, variables), room))[:, None]
    leverage = np.bincount(bands.band, np.vecdot(variables, variables))
    free = 1 - leverage / np.bincount(bands.band, bands.present)
    free_share = float(np.average(free, weights=bands.weights))

    # Testing a region takes one more row if it is in the conditioning set, and two if it is not.
    lost = (2 - conditioning.active) * bands.weights.mean() / (free_share * rows.dof)
    noise = bands.noise_at(1 - bands.weights * (1 - free))
    n_behind = (len(rows.data) - 1) * rows.dof
    wanted = mean.regression.diagonal * (1 - lost)
    null, signal = _independent_signals(noise, hidden, wanted, conditioning, n_behind)

    in_band = null.regression.residual_squares(bands.noise_at(bands.weights * free)[None])[0]
    shares = in_band / (in_band + signal @ null.filters**2 + 1e-300)
    of_noise = plain.between_share * (1 + free_share / (len(rows.data) - 1))
    variance, dof = _hadamard_variance(
        mean.regression.filtered(bands.mean_rows), variables, bands.present
    )
    variance *= plain.overlap.in_time(model.pairs) * (1 + np.outer(shares, shares) * (of_noise - 1))
    if len(signal) <= limits.MOST_FOR_FIT_ERROR:
        variance *= 1 - np.mean(signal > 0) * _absorbed_share(np.nan_to_num(-null.partial))
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = np.arctanh(mean.partial) - np.arctanh(null.partial)
    np.fill_diagonal(estimate, np.nan)
    if removed.mean() > limits.SURELY_REFERENCED and not common.size:
        estimate[:] = np.nan
    # The variance wᵀDw of the mean of p independent signals reaches each pair through its filters.
    reach = np.linalg.norm(null.filters, axis=0) * np.sqrt(signal.mean() / len(signal))
    remainder = limits.LARGEST_LOADINGS * np.outer(reach, reach) * bool(common.size)
    return CouplingFit(
        estimate, variance, dof, mean, null, bands, free_share, remainder, 1 - shares
    )


def coupling_tests(estimate: Floats, variance: Floats, fit: CouplingFit) -> Statistics:
    """Test couplings, or their differences, less what is only an echo of other couplings."""
    stderr = np.sqrt(variance)
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = (fit.mean.partial - fit.null.partial) / fit.estimate
        found = without_echoes(estimate, stderr, slope, fit.null.filters, fit.common)
    index = np.triu_indices(len(estimate), 1)
    found, stderr, dof = found[index], stderr[index], fit.dof[index]
    zscore = t_to_z(found / stderr * np.sqrt(dof / (dof - 2)), dof)
    columns = {"effect": found, "estimate": found, "stderr": stderr, "zscore": zscore}
    columns["pvalue"] = two_sided(columns["zscore"])
    return Statistics.of(estimate.shape, index, columns, symmetric=True)


def with_fdr_weights(tests: Statistics, fit: CouplingFit) -> Statistics:
    """Give more of the false discovery rate to pairs that are likelier to be coupled.

    Those are pairs whose regions both follow the stimulus, and which are connected within each
    brain. Neither says anything about an uncoupled pair's p-value, so the rate still holds
    (Genovese, Roeder and Wasserman, 2006).
    """
    weights = np.ones(len(tests.pvalue))
    first, second = tests.index
    intrinsic = np.nan_to_num(fit.null.partial[first, second]) ** 2
    likely = fit.signal_shares[first] * fit.signal_shares[second] * (intrinsic + intrinsic.mean())
    if tests.n_tests >= limits.WEIGHTED_FROM and likely.any():
        weights = (likely / likely.mean()).clip(limits.EVEN_WEIGHT, limits.LARGEST_WEIGHT)
        weights /= weights[np.isfinite(tests.pvalue)].mean()
    return replace(tests, fdr_weights=weights / null_share(tests.pvalue, weights))


def _removed_direction(noise: Floats) -> Floats:
    """Return C_r⁻¹1. A subtracted signal has almost no variance, so its weights w dominate."""
    ridge = NO_VARIANCE * np.eye(len(noise))
    return np.linalg.solve(noise / np.diag(noise).mean() + ridge, np.ones(len(noise)))


def _common_signals(moments: GroupMoments, removed: Floats) -> Floats:
    """Return orthonormal loadings of the signals that must be hidden, if there are any.

    Global-signal regression and an average reference subtract β wᵀx from the regions x. That turns
    a diagonal D into D − β (Dw)ᵀ − (Dw) βᵀ + (wᵀDw) ββᵀ, in which independent sources correlate.
    Adding far larger signals along Dw and along the ones, which β is near, to both C_m and C_r
    hides those terms. In the limit, both are inverted on the contrasts orthogonal to them.
    """
    width = len(removed)
    if width < limits.FEWEST_REFERENCED or removed.mean() < limits.REFERENCED_PRECISION:
        return np.empty((width, 0))
    loadings = np.c_[np.ones(width), np.diag(moments.signal).clip(0) * removed]
    return np.linalg.qr(loadings[:, : 1 + (width >= 2 * limits.FEWEST_REFERENCED)])[0]


def _independent_signals(
    noise: Floats, hidden: Floats, wanted: Floats, conditioning: Conditioning, n_behind: int
) -> tuple[Inverse, Floats]:
    """Return (C_r + D)⁻¹ with the `wanted` diagonal, and D, for a C_r from `n_behind` rows.

    A region's residual variance 1 / P_jj rises with each D_l at the rate F_lj² / P_jj. A step is
    scaled by the sum of those rates, so that it cannot overshoot.
    """
    signal, noise_share = np.zeros(len(noise)), 1.0
    for _ in range(limits.FIT_ROUNDS):
        # The noise's own rows are discounted by their leverage too, which this gives back.
        restored = 1 + conditioning.size * noise_share / n_behind
        null = Inverse(restored * noise + np.diag(signal) + hidden, conditioning)
        rates = null.filters**2
        noise_share = 1 - np.mean(signal @ rates)
        shortfall = np.nan_to_num(null.regression.diagonal / wanted - 1)
        shortfall[(signal == 0) & (shortfall < 0)] = 0
        if np.abs(shortfall).max() < limits.FIT_TOLERANCE:
            break
        own = np.where(rates.diagonal() > 0, rates.diagonal(), np.inf)
        signal = (signal + shortfall / own / ((1 / own) @ rates).clip(1)).clip(0)
    return null, signal


def _absorbed_share(precision: Floats) -> Floats:
    """Return the share of each κ's variance that fitting D takes away, given P scaled to R.

    An entry of an inverse Wishart matrix has the variance 1 + R_jk², and 2 vᵀ(R ∘ R)⁻¹v of that
    goes with the diagonal, where v_l = R_jl R_kl. Fisher's variance is (1 − R_jk²)² on this scale.
    """
    products = precision[:, None] * precision
    explained = 2 * np.vecdot(products @ np.linalg.pinv(precision**2, hermitian=True), products)
    with np.errstate(divide="ignore", invalid="ignore"):
        left = (1 + precision**2 - explained) / (1 - precision**2) ** 2
    return np.nan_to_num(1 - left).clip(0, limits.MOST_ABSORBED)


def _hadamard_variance(
    residuals: Floats, variables: Floats, present: Floats
) -> tuple[Floats, Floats]:
    """Return vᵀ [(I − H) ∘ (I − H)]⁻¹ v for H = UUᵀ, with the rows summed in bins.

    Also returns degrees of freedom. A sum of m equal products has the excess kurtosis 6 / m, as
    has t with m + 4. Fisher's z removes what an even spectrum would give.
    """
    n_bins = int(np.clip(present.sum() // limits.ROWS_A_BIN, 1, limits.MOST_BINS))
    bins = bins_by_power(np.vecdot(residuals, residuals), n_bins)
    starts, leverage = np.unique(bins, return_index=True)[1], np.vecdot(variables, variables)
    grams = np.array([(part.T @ part).ravel() for part in np.split(variables, starts[1:])])
    squared = np.diag(np.bincount(bins, present * (1 - 2 * leverage))) + grams @ grams.T
    # A sum of squares with these moments has this relative error.
    error = np.sqrt(2 * squared.diagonal()) / np.bincount(bins, present - leverage)
    power = _steadied(np.add.reduceat(residuals**2, starts), error)
    # The regression can only have lowered a row's power, whatever this estimate says.
    unfitted = np.maximum(
        np.linalg.solve(squared, power), power / np.bincount(bins, present)[:, None]
    )
    variance, counts = power.T @ unfitted, np.bincount(bins, present)[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        uneven = (power**2 / counts).T @ unfitted**2 / variance**2 - 1 / counts.sum()
    # Fisher's z has one degree of freedom fewer than the correlation.
    variance = (variance + variance.T) / 2 * (1 + 1 / squared.sum())
    return variance, 4 + 2 / (uneven + uneven.T).clip(1e-6)


def _steadied(power: Floats, error: Floats) -> Floats:
    """Keep of the bin × region differences only what stands above their sampling `error`.

    Noise alone gives no singular value above √bins + √regions (Marchenko and Pastur, 1967).
    """
    average = power.mean(axis=1, keepdims=True)
    scale = average * error[:, None]
    left, sizes, right = np.linalg.svd((power - average) / scale, full_matrices=False)
    kept = np.sqrt((sizes**2 - np.sqrt(power.shape).sum() ** 2).clip(0))
    return np.maximum(average + scale * ((left * kept) @ right), power / 2)
