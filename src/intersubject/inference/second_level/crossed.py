"""The crossed random-effects model of Chen et al. (2017), in closed form.

    y_il = μ + x_ilᵀβ + θ_i + θ_l + ε_il

With all pairs present, the covariance has the eigenvalue σ_ε² + (N − 2) σ_θ² on subjects' effects
and σ_ε² on what is left to pairs. Only their ratio g = σ_ε² / (σ_ε² + (N − 2) σ_θ²) is iterated.

Chen, Taylor, Shin, Reynolds and Cox (2017). Untangling the relatedness among correlations, part II.
NeuroImage 147, 825–840.
"""

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.second_level.design import Design
from intersubject.inference.second_level.spaces import sum_of_squares
from intersubject.thresholds.regression import REML_STEPS


def fit(design: Design, effects: Floats, part: Floats) -> tuple[Floats, Floats, Floats]:
    """Return test × column estimates by generalised least squares, and their `Design.weights`.

    `effects` is test × subject, and `part` is the test × subject × subject pair part of the values.
    """
    remainders = design.remainders.reshape(-1, part[0].size).astype(part.dtype)
    products = (part.reshape(len(part), -1) @ remainders.T).astype(float) / 2
    of_subjects, of_pairs = design.weights(_ratio(design, effects, products, sum_of_squares(part)))
    estimate = np.vecdot(of_subjects, effects[:, None]) + np.vecdot(of_pairs, products[:, None])
    return estimate, of_subjects, of_pairs


def _ratio(design: Design, effects: Floats, products: Floats, squares: Floats) -> Floats:
    """Return each test's g by restricted maximum likelihood.

    As in Chen et al., the likelihood is that of both triangles of the matrix. With k columns and
    the residual sums of squares R₁ over subjects and R₂ over pairs, it is stationary where

        g (N² − N − k − 1) R₁ / (g R₁ + R₂) = 2 (N − 1) (N − g) / (N − 2g) − Σ g share / information

    Args:
        design: The predictors.
        effects: Test × subject, the subjects' effects in the values.
        products: Test × column of pairs, the values' inner products with `design.remainders`.
        squares: Each test's sum of squares of the pair part.
    """
    n, shares = effects.shape[1], design.shares
    of_subjects, of_pairs = (n - 2) * effects @ design.effects, products @ design.pair_turn
    subject_squares = (n - 2) * (effects**2).sum(axis=1)
    dof = n * (n - 1) - len(shares) - 1
    # Values that the model fits exactly would leave nothing to divide by.
    least = 1e-12 * (subject_squares + squares) + 1e-300
    ratio = np.ones(len(effects))
    for _ in range(REML_STEPS):
        information = design.information(ratio)
        beta = (ratio[:, None] * of_subjects + of_pairs) / information
        first = np.maximum(
            subject_squares + np.vecdot(beta, shares * beta - 2 * of_subjects), least
        )
        second = np.maximum(squares + np.vecdot(beta, (1 - shares) * beta - 2 * of_pairs), least)
        free = 2 * (n - 1) * (n - ratio) / (n - 2 * ratio) - ratio * (shares / information).sum(1)
        ratio = np.minimum(free * second / ((dof - free) * first), 1)
    return ratio
