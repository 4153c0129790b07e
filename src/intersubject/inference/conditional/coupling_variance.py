"""The parts of a coupling's variance over time. `coupling` puts them together."""

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.moments.bands import BandMoments, bins_by_power
from intersubject.thresholds import group as limits
from intersubject.thresholds.conditional import LEAST_FREE_SHARE


def absorbed_share(precision: Floats) -> Floats:
    """Return the share of each κ's variance that fitting D takes away, given P scaled to R.

    An entry of an inverse Wishart matrix has the variance 1 + R_jk², and 2 vᵀ(R ∘ R)⁻¹v of that
    goes with the diagonal, where v_l = R_jl R_kl. Fisher's variance is (1 − R_jk²)² on this scale.
    """
    products = precision[:, None] * precision
    explained = 2 * np.vecdot(products @ np.linalg.pinv(precision**2, hermitian=True), products)
    with np.errstate(divide="ignore", invalid="ignore"):
        left = (1 + precision**2 - explained) / (1 - precision**2) ** 2
    return np.nan_to_num(1 - left).clip(0, limits.MOST_ABSORBED)


def hadamard_variance(
    residuals: Floats, variables: Floats, bands: BandMoments
) -> tuple[Floats, Floats]:
    """Return vᵀ [(I − H) ∘ (I − H)]⁻¹ v for H = UUᵀ, with the rows summed in bins.

    Also returns degrees of freedom. A sum of m equal products has the excess kurtosis 6 / m, as
    has t with m + 4. Fisher's z removes what an even spectrum would give.
    """
    present = bands.present
    n_bins = int(np.clip(present.sum() // limits.ROWS_A_BIN, 1, limits.MOST_BINS))
    bins = bins_by_power(np.vecdot(residuals, residuals), n_bins)
    starts, leverage = np.unique(bins, return_index=True)[1], np.vecdot(variables, variables)
    squared = _squared_projector(variables, bands, bins)
    # A sum of squares with these moments has this relative error.
    error = np.sqrt(2 * squared.diagonal()) / np.bincount(bins, present - leverage).clip(
        LEAST_FREE_SHARE
    )
    power = _steadied(np.add.reduceat(residuals**2, starts), error)
    # The regression can only have lowered a row's power, whatever this estimate says.
    counts = np.bincount(bins, present)[:, None]
    unfitted = np.maximum(np.linalg.solve(squared, power), power / counts)
    variance = power.T @ unfitted
    with np.errstate(invalid="ignore", divide="ignore"):
        uneven = (power**2 / counts).T @ unfitted**2 / variance**2 - 1 / counts.sum()
    # Fisher's z has one degree of freedom fewer than the correlation.
    variance = (variance + variance.T) / 2 * (1 + 1 / squared.sum())
    return variance, 4 + 2 / (uneven + uneven.T).clip(1e-6)


def _squared_projector(variables: Floats, bands: BandMoments, bins: Indices) -> Floats:
    """Return the sum of squares of each block of I − QQᵀ − UUᵀ, for the nuisance directions Q.

    With Z = [Q U], block (b, c) gives ⟨Z_bᵀZ_b, Z_cᵀZ_c⟩, plus n_b − 2 tr(Z_bᵀZ_b) if b = c.
    It must be exact, since its inverse is ill-conditioned where the variables nearly fill a band.
    """
    leverage = 1 - bands.present + np.vecdot(variables, variables)
    squared = np.diag(np.bincount(bins, 1 - 2 * leverage) + LEAST_FREE_SHARE)
    parts = [(bins, variables, variables)]
    parts += [(bins[at], q, np.c_[q, np.sqrt(2) * variables[at]]) for at, q in bands.nuisance]
    for own, left, right in parts:
        filled = np.unique(own)
        grams = np.array([(left[own == b].T @ right[own == b]).ravel() for b in filled])
        squared[np.ix_(filled, filled)] += grams @ grams.T
    return squared


def _steadied(power: Floats, error: Floats) -> Floats:
    """Keep of the bin × region differences only what stands above their sampling `error`.

    Noise alone gives no singular value above √bins + √regions (Marchenko and Pastur, 1967).
    """
    average = power.mean(axis=1, keepdims=True)
    scale = average * error[:, None]
    left, sizes, right = np.linalg.svd((power - average) / scale, full_matrices=False)
    kept = np.sqrt((sizes**2 - np.sqrt(power.shape).sum() ** 2).clip(0))
    return np.maximum(average + scale * ((left * kept) @ right), power / 2)
