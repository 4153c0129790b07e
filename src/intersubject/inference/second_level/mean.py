"""The test of a mean over pairs, such as that of a difference between two conditions."""

from typing import Any

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.second_level import spaces
from intersubject.inference.second_level.model import Fit, student_score
from intersubject.inference.second_level.run import PairValues, complete_parts
from intersubject.parallel import parallel_map
from intersubject.thresholds.regression import FEWEST_PEOPLE


def mean_variance(effect_squares: Floats, pair_squares: Floats, n: Any) -> tuple[Floats, Floats]:
    """Return the two parts of the variance of μ in y_il = μ + θ_i + θ_l + ε_il.

    They are 4 σ_θ² / N and σ_ε² over the number of pairs, from the sums of squares of the fitted θ
    and ε. Each fitted θ holds noise of pairs, which is taken out if there are four subjects.
    """
    n_pairs = n * (n - 1) / 2
    noise = pair_squares / np.maximum(n_pairs - n, 1)
    return 4 * np.maximum(effect_squares / (n - 1) - noise / (n - 2), 0) / n, noise / n_pairs


def mean_of_pairs(values: PairValues, fewest: int = FEWEST_PEOPLE) -> tuple[Fit, Floats]:
    """Test each mean against zero, as one column. Also return test × subject means."""
    fits, means = zip(*parallel_map(_of_block, values.blocks(), values, fewest), strict=True)
    return Fit(*np.concatenate(fits, axis=1)[..., None]), np.concatenate(means)


def _of_block(block: Any, values: PairValues, fewest: int) -> tuple[Floats, Floats]:
    matrices = values.matrices(block)
    means = spaces.subject_means(matrices)
    fit = np.full((len(Fit._fields), len(matrices)), np.nan)
    # With too few people for a test, there is still a mean.
    with np.errstate(invalid="ignore"):
        fit[0] = np.nansum(means, axis=1) / np.isfinite(means).sum(axis=1)
    for people, tests, part in complete_parts(matrices, fewest):
        n, own = people.sum(), spaces.subject_means(part)
        effects, squares = (
            spaces.subject_effects(own),
            spaces.sum_of_squares(spaces.pair_part(part, own)),
        )
        of_subjects, of_pairs = mean_variance(np.vecdot(effects, effects), squares, n)
        estimate, variance = own.mean(axis=1), of_subjects + of_pairs
        # Taking out the noise of pairs leaves a smaller variance, but as uncertain a one.
        with np.errstate(invalid="ignore", divide="ignore"):
            dof = (n - 1) * (variance / (variance + of_pairs * (of_subjects > 0))) ** 2
        stderr, dof = np.sqrt(variance), np.maximum(dof, (n - 1) / 2)
        fit[:, tests] = estimate, stderr, student_score(estimate, stderr, dof), dof
    return fit, means.astype(np.float32)
