"""Each channel less what the same person's other channels predict of it.

With W a person's own covariance, the columns of X W⁻¹ are those residuals. Between two people their
covariance is W₁⁻¹ Σ₁₂ W₂⁻¹ = −Ω₁₂ + Ω₁₂ Ω₂⁻¹ Ω₂₁ Ω₁⁻¹ Ω₁₂: the cross precision, but for a term of
third order that touches only channels with an edge. It needs nothing from the partner, so it serves
strangers and partners alike.
"""

from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats
from intersubject.thresholds.dyads import CLEARED_SHARE, EMPTY_GAP, EMPTY_VARIANCE, ROWS_A_CHANNEL


class Clearing(NamedTuple):
    """The regressions of one role.

    Attributes:
        filters: Dyad × channel × channel: from rows to residuals with a mean square of 1.
        precision: Each channel's entry on the diagonal of W⁻¹, for channels of unit variance.
        retained: For each dyad, the squared correlation of these residuals with the true ones.
        n_components: The directions that were fitted, if the rows were too few for them all.
        has_faint: Whether anyone has directions far fainter than the rest, though not empty.
    """

    filters: np.ndarray
    precision: Floats
    retained: Floats
    n_components: int | None
    has_faint: bool


def clearing(rows: np.ndarray, n_rows: Floats, n_independent: Floats, keep_faint: bool) -> Clearing:
    """Regress each person's channels on one another, given dyad × row × channel.

    A faint direction is as a rule what rounding left of a removed one. It would dominate every
    residual and bury the edges, so it is left out unless `keep_faint` is set.
    """
    width = rows.shape[2]
    grams = (rows.conj().mT @ rows).astype(np.result_type(rows, float))
    sizes = np.sqrt(np.einsum("dii->di", grams).real).clip(1e-30)
    scaled = grams / (sizes[:, :, None] * sizes[:, None])
    if n_independent.min() >= ROWS_A_CHANNEL * width:
        fits = [
            _inverse(own, count, keep_faint)
            for own, count in zip(scaled, n_independent, strict=True)
        ]
    else:
        pooled = np.average(scaled, axis=0, weights=n_independent)
        fits = [_inverse(pooled, n_independent.sum(), keep_faint)] * len(rows)
    inverses, retained, fitted, faint = (np.array(column) for column in zip(*fits, strict=True))
    squares = np.einsum("dij,dij->dj", inverses.conj(), scaled @ inverses).real
    lengths = np.sqrt(n_rows[:, None] / np.where(squares > 0, squares, np.inf))
    filters = inverses * lengths[:, None] / sizes[:, :, None]
    precision = np.einsum("dii->di", inverses).real * retained[:, None]
    n_components = int(fitted.min()) if fitted.min() < width else None
    return Clearing(
        filters.astype(rows.dtype),
        precision.mean(axis=0),
        retained,
        n_components,
        bool(faint.any()),
    )


def _inverse(
    correlation: np.ndarray, n_independent: float, keep_faint: bool
) -> tuple[np.ndarray, float, int, bool]:
    """Invert on the directions that hold signal. Those that rows cannot fit share one variance."""
    variances, axes = np.linalg.eigh(correlation)
    width, most = len(variances), int(CLEARED_SHARE * n_independent)
    n_faint = 0
    if most < width:
        variances[: width - most] = variances[: width - most].mean()
    else:
        lower = np.arange(width // 2)
        gaps = np.flatnonzero(EMPTY_GAP * variances[lower] < variances[lower + 1])
        n_faint = gaps.max(initial=-1) + 1
    filled = variances > EMPTY_VARIANCE * variances.mean()
    keep = filled & (keep_faint | (np.arange(width) >= n_faint))
    inverse = (axes[:, keep] / variances[keep]) @ axes[:, keep].conj().T
    used = max(min(most, int(keep.sum())) - 1, 0)
    return inverse, 1 - used / n_independent, min(most, width), bool(filled[:n_faint].any())
