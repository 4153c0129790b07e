"""Tests of one correlation at each of very many voxels, a block of voxels at a time.

Both are against circular shifts of each subject. The p-value comes from the exact moments of the
shifted statistic, and no surrogates are drawn. A seed's map must pass a second test as well.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from intersubject.arrays import Floats, Indices
from intersubject.inference.marginal import correlation, spectra
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.surrogates import isc_zscores, isfc_zscores
from intersubject.inference.multiplicity import two_sided
from intersubject.inference.statistics import Statistics


def isc_of_block(block: Sequence[Floats], order: Indices, run_lengths: Sequence[int]) -> Floats:
    """Return 3 × voxel: the mean leave-one-out ISC, its z, and the subjects who have the voxel."""
    data = [block[subject] for subject in order]
    values = correlation.isc(data, run_lengths, False, None)
    mean, counts = correlation.summarise(values, "mean"), np.isfinite(values).sum(axis=0)
    return np.array([mean, isc_zscores(data, run_lengths), counts])


def seed_isfc_of_block(
    block: Sequence[Floats], order: Indices, run_lengths: Sequence[int], seeds: Sequence[Floats]
) -> Floats:
    """Return the same for each subject's time × 1 seed against the others' mean at each voxel."""
    data, seeds = ([series[subject] for subject in order] for series in (block, seeds))
    groups = Group.of(seeds, run_lengths), Group.of(data, run_lengths)
    values = correlation.isfc(*groups, False, None)[:, 0]
    counts = np.isfinite(groups[1].weights).sum(axis=0)
    shifted = isfc_zscores(seeds, data, run_lengths)[0]
    unrelated = _unrelated_zscores(*groups, run_lengths) / np.sqrt(
        spectra.overlap(data, run_lengths)
    )
    zscores = np.where(np.abs(unrelated) < np.abs(shifted), unrelated, shifted)
    return np.array([correlation.summarise(values, "mean"), zscores, counts])


def _unrelated_zscores(seeds: Group, voxels: Group, run_lengths: Sequence[int]) -> Floats:
    """Return z under the null that the voxel is unrelated to the seed, though either is shared.

    Shifting each subject also destroys what their seeds share, so it understates the variance for
    any seed that follows the stimulus. Here c_f = Re Σ_{i≠l} s_if conj(v_lf) is the part of the
    statistic at frequency f. The parts are independent, and under the null their mean is zero,
    so z = Σ c_f / √(Σ c_f²).
    """
    near, far = (spectra.coefficients(group, run_lengths) for group in (seeds, voxels))
    others = near.sum(axis=1, keepdims=True) - near
    parts = (others.conj().swapaxes(1, 2) @ far)[:, 0].real.astype(float)
    with np.errstate(invalid="ignore"):
        return parts.sum(axis=0) / np.linalg.norm(parts, axis=0)


def voxel_statistics(blocks: Floats, one_sided: bool) -> Statistics:
    """Turn the joined blocks into one family of tests."""
    effect, zscore, counts = blocks
    zscore = np.where(np.isnan(effect), np.nan, zscore)
    # The effect is a cousin of the statistic. If their signs differ, there is no evidence.
    zscore = np.where(zscore * effect < 0, 0.0, zscore)
    pvalue = special.ndtr(-zscore) if one_sided else two_sided(zscore)
    columns = {
        "effect": effect,
        "estimate": effect,
        "stderr": np.full_like(effect, np.nan),
        "zscore": zscore,
        "pvalue": np.maximum(pvalue, np.finfo(float).tiny),
        "n_subjects": counts.astype(int),
    }
    return Statistics.from_dense(columns)
