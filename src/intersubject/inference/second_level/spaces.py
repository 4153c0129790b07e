"""The parts of a subject × subject matrix: its mean, subjects' effects, and what is left to pairs.

Throughout the package such a matrix is symmetric, lies on the last two axes, and has zeros on its
diagonal. The three parts of y_il = μ + θ_i + θ_l + ε_il are orthogonal over the pairs.
"""

import numpy as np

from intersubject.arrays import Floats


def as_matrices(pairs: np.ndarray, n_subjects: int) -> Floats:
    """Turn pair × test values, in the order of `itertools.combinations`, into matrices."""
    matrices = np.zeros((pairs.shape[1], n_subjects, n_subjects), pairs.dtype)
    first, second = np.triu_indices(n_subjects, 1)
    matrices[:, first, second] = matrices[:, second, first] = pairs.T
    return matrices


def clear_diagonal(matrices: Floats) -> Floats:
    """Set the diagonals to zero, in place."""
    np.einsum("...ii->...i", matrices)[...] = 0
    return matrices


def same(labels: np.ndarray) -> Floats:
    """Return 1 for each two subjects with one label, and otherwise 0."""
    return clear_diagonal(np.equal.outer(labels, labels).astype(float))


def subject_means(matrices: Floats) -> Floats:
    """Return each subject's mean over the partners with whom they have a value."""
    sums, partners = matrices.sum(axis=-1).astype(float), matrices.shape[-1] - 1
    if np.isnan(sums).any():
        missing = np.isnan(clear_diagonal(matrices.copy()))
        with np.errstate(invalid="ignore"):
            return np.nansum(matrices, axis=-1) / (partners - missing.sum(axis=-1))
    return sums / partners


def subject_effects(means: Floats) -> Floats:
    """Return θ, given each subject's mean over their partners."""
    n_subjects = means.shape[-1]
    return (means - means.mean(axis=-1, keepdims=True)) * (n_subjects - 1) / (n_subjects - 2)


def pair_part(matrices: Floats, means: Floats) -> Floats:
    """Return ε, given each subject's mean over their partners."""
    halves = subject_effects(means) + means.mean(axis=-1, keepdims=True) / 2
    halves = halves.astype(matrices.dtype)
    part = matrices - halves[..., :, None]
    part -= halves[..., None, :]
    return clear_diagonal(part)


def sum_of_squares(matrices: Floats) -> Floats:
    """Return the sum of squares over pairs, each counted once."""
    return np.vecdot(matrices, matrices).sum(axis=-1, dtype=float) / 2
