"""The test of a mean over pairs, such as that of a difference between two conditions."""

from typing import Any

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.second_level import spaces
from intersubject.inference.second_level.model import Fit, student_score
from intersubject.inference.second_level.run import PairValues, complete_parts
from intersubject.parallel import parallel_map


def mean_variance(effect_squares: Floats, pair_squares: Floats, n: Any) -> tuple[Floats, Floats]:
    """Return the two parts of the variance of μ in y_il = μ + θ_i + θ_l + ε_il.

    They are 4 σ_θ² / N and σ_ε² over the number of pairs, from the sums of squares of the fitted θ
    and ε. Each fitted θ holds noise of pairs, which is taken out.
    """
    n_pairs = n * (n - 1) / 2
    noise = pair_squares / (n_pairs - n)
    return 4 * np.maximum(effect_squares / (n - 1) - noise / (n - 2), 0) / n, noise / n_pairs


def mean_of_pairs(values: PairValues) -> tuple[Fit, Floats]:
    """Test each mean against zero, as one column. Also return test × subject means."""
    fits, means = zip(*parallel_map(_of_block, values.blocks(), values), strict=True)
    return Fit(*np.concatenate(fits, axis=1)[..., None]), np.concatenate(means)


def difference_of_means(first: Fit, second: Fit) -> Fit:
    """Compare the means of two independent groups, with Welch's degrees of freedom."""
    estimate, variance = first.estimate - second.estimate, first.stderr**2 + second.stderr**2
    dof = variance**2 / (first.stderr**4 / first.dof + second.stderr**4 / second.dof)
    stderr = np.sqrt(variance)
    return Fit(estimate, stderr, student_score(estimate, stderr, dof), dof)


def _of_block(block: Any, values: PairValues) -> tuple[Floats, Floats]:
    matrices = values.matrices(block)
    means = spaces.subject_means(matrices)
    fit = np.full((len(Fit._fields), len(matrices)), np.nan)
    # With too few people for a test, there is still a mean.
    with np.errstate(invalid="ignore"):
        fit[0] = np.nansum(means, axis=1) / np.isfinite(means).sum(axis=1)
    for people, tests, part in complete_parts(matrices):
        n, own = people.sum(), spaces.subject_means(part)
        effects, squares = (
            spaces.subject_effects(own),
            spaces.sum_of_squares(spaces.pair_part(part, own)),
        )
        stderr = np.sqrt(np.add(*mean_variance(np.vecdot(effects, effects), squares, n)))
        estimate = own.mean(axis=1)
        fit[:, tests] = np.broadcast_arrays(
            estimate, stderr, student_score(estimate, stderr, n - 1), n - 1
        )
    return fit, means.astype(np.float32)
