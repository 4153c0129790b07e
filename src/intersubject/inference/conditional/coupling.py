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
from intersubject.inference.conditional.common_signal import CommonSignal
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.coupling_variance import absorbed_share, hadamard_variance
from intersubject.inference.conditional.echoes import without_echoes
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.inverse import Inverse
from intersubject.inference.conditional.tested import t_to_z
from intersubject.inference.multiplicity import null_share, two_sided
from intersubject.inference.statistics import Statistics
from intersubject.moments.bands import BandMoments
from intersubject.thresholds import group as limits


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
        remainder: The most that a removed common signal can still add to each κ.
        signal_shares: Each 1 − q_j.
    """

    estimate: Floats
    variance: Floats
    dof: Floats
    mean: Inverse
    null: Inverse
    bands: BandMoments
    free_share: float
    remainder: Floats
    signal_shares: Floats


def fit_coupling(
    model: GroupModel, conditioning: Conditioning, common: CommonSignal
) -> CouplingFit:
    """Estimate every coupling, given the conditioning set that the screen chose for the edges."""
    rows, bands, plain = model.rows, BandMoments(model.rows), model.mean_fit(conditioning)
    if common.found:
        conditioning = conditioning.with_common(model.sides[0], common.loadings)
    hidden = common.gram(model.moments.noise)
    mean = Inverse(bands.mean + hidden, conditioning)
    variables = mean.regression.orthonormal(bands.mean_rows @ conditioning.basis)
    variables = bands.without_nuisance(variables)
    leverage = np.bincount(bands.band, np.vecdot(variables, variables))
    sizes = np.bincount(bands.band, bands.present)
    free = 1 - leverage / sizes
    free_share = float(np.average(free, weights=bands.weights * sizes))

    # Testing a region takes one more row if it is in the conditioning set, and two if it is not.
    lost = (
        (2 - conditioning.active)
        * np.average(bands.weights, weights=sizes)
        / (free_share * rows.dof)
    )
    noise = bands.noise_at(1 - bands.weights * (1 - free))
    n_behind = (len(rows.data) - 1) * rows.dof
    wanted = mean.regression.diagonal * (1 - lost)
    null, signal = _independent_signals(noise, hidden, wanted, conditioning, n_behind)

    in_band = null.regression.residual_squares(bands.noise_at(bands.weights * free)[None])[0]
    shares = in_band / (in_band + signal @ null.filters**2 + 1e-300)
    of_noise = plain.between_share * (1 + free_share / (len(rows.data) - 1))
    variance, dof = hadamard_variance(mean.regression.filtered(bands.mean_rows), variables, bands)
    variance *= plain.overlap.in_time(model.pairs) * (1 + np.outer(shares, shares) * (of_noise - 1))
    if len(signal) <= limits.MOST_FOR_FIT_ERROR:
        variance *= 1 - np.mean(signal > 0) * absorbed_share(np.nan_to_num(-null.partial))
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = np.arctanh(mean.partial) - np.arctanh(null.partial)
    np.fill_diagonal(estimate, np.nan)
    if common.fatal:
        estimate[:] = np.nan
    remainder = common.largest_remainder(null.filters, signal)
    return CouplingFit(
        estimate, variance, dof, mean, null, bands, free_share, remainder, 1 - shares
    )


def coupling_tests(estimate: Floats, variance: Floats, fit: CouplingFit) -> Statistics:
    """Test couplings, or their differences, less what is only an echo of other couplings."""
    stderr = np.sqrt(variance)
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = (fit.mean.partial - fit.null.partial) / fit.estimate
        found = without_echoes(estimate, stderr, slope, fit.null.filters, fit.remainder)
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
