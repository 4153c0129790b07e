"""What subjects' separate gaps take from a group's cross precision, and the factor that undoes it.

Where only the share ρ of the covariance S between N subjects survives, the mean's and the noise's
covariances are C_m = W + ρ (N − 1) S and C_r = W − ρ S. Along a direction in which C_r is 1 and
C_m is λ, the whole signal would be s = (λ − 1) / ρ, and the noise ν = 1 − s (1 − ρ) / N. So
C_r⁻¹ − C_m⁻¹ would be s / (ν (ν + s)) in place of ρ s / λ, which is larger by

    h(λ) = λ / (ρ ν (ν + s)).
"""

import numpy as np

from intersubject.arrays import Floats
from intersubject.thresholds import whitening as limits


def surviving_share(lost: Floats, weights: Floats, agreements: Floats | None) -> float:
    """Return ρ, given the share l of each frequency that a subject loses, and its weight w.

    Filling restores slow waves best, and a film's signal s is slow. Products of two subjects keep
    (1 − l)² and a subject's variance 1 − l, so once regions are scaled again

        ρ = [Σ w s (1 − l)² / Σ w s] / [Σ w (1 − l) / Σ w].

    The `agreements` are ∝ s (1 − l). Without them, s is taken to be even.
    """
    left = (1 - lost).clip(limits.LEAST_PRESENT)
    signal = weights if agreements is None else weights * agreements.clip(0) / left
    return min(float(np.average(left**2, weights=signal) / np.average(left, weights=weights)), 1.0)


def gap_correction(
    drop: Floats,
    zscore: Floats,
    precision_ratio: Floats,
    grams: tuple[Floats, Floats],
    retained: float,
    n_subjects: int,
) -> Floats:
    """Return the factor for each edge's estimate and standard error.

    An edge gets h for its two regions taken by themselves. That is too rough where many rows are
    lost and strong edges meet, so these get h along the eigenvectors of C_r times their matrix.

    Args:
        drop: Region × region, C_r⁻¹ − C_m⁻¹ in any units.
        zscore: Its tests.
        precision_ratio: The diagonal of C_m⁻¹ over that of C_r⁻¹.
        grams: C_m and C_r, in the same units as each other.
        retained: ρ.
        n_subjects: N.
    """
    ratio = precision_ratio.clip(limits.LEAST_NOISE_SHARE, 1)
    factor = _gain(2 / (ratio[:, None] + ratio), retained, n_subjects)
    clear = np.abs(zscore) > limits.CLEAR_EDGE
    if retained > limits.NEARLY_WHOLE or not clear.any():
        return factor
    block = np.ix_(*2 * [clear.any(axis=0)])
    drop, clear, rough = drop[block], clear[block], factor[block]
    # Noise in the faint edges would bias a curved correction, so they shrink as in James–Stein.
    faint = np.nan_to_num(zscore[block][~clear])
    shrinkage = 1 - len(faint) / max(float(faint @ faint), len(faint), 1.0)
    drop = np.where(clear, drop, np.nan_to_num(drop) * shrinkage)
    undone = _undiluted(drop, grams[0][block], grams[1][block], retained, n_subjects)
    refined = np.divide(undone, drop, out=rough.copy(), where=clear & (drop != 0))
    factor[block] = refined.clip(rough / limits.MOST_REFINED, rough * limits.MOST_REFINED)
    return factor


def _undiluted(
    drop: Floats, mean: Floats, noise: Floats, retained: float, n_subjects: int
) -> Floats:
    """Write drop = Σ v vᵀ / μ, for directions v with uncorrelated noise, and apply h to each."""
    variances, axes = np.linalg.eigh(noise)
    root = axes * np.sqrt(variances.clip(0))
    sizes, mixes = np.linalg.eigh(root.T @ drop @ root)
    kept = np.abs(sizes) > 1e-6 * np.abs(sizes).max()
    directions = drop @ root @ mixes[:, kept]
    in_mean, in_noise = ((directions * (gram @ directions)).sum(axis=0) for gram in (mean, noise))
    gains = _gain((in_mean / in_noise).clip(1), retained, n_subjects)
    return drop + (directions * (gains - 1) / sizes[kept]) @ directions.T


def _gain(ratio: Floats, retained: float, n_subjects: int) -> Floats:
    """Return h(λ)."""
    signal = (ratio - 1) / retained
    noise = (1 - signal * (1 - retained) / n_subjects).clip(limits.LEAST_NOISE_SHARE)
    return ratio / (retained * noise * (noise + signal))
