"""The Gaussian likelihood with an ℓ₁ penalty on chosen entries of the precision.

scikit-learn's graphical lasso penalises every entry alike, so it cannot serve. This solver works on
the dual: maximise logdet W, with W within λ of S at penalised entries and equal to S elsewhere.
Free entries then cost nothing, and W stays positive definite at every step.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit

from intersubject.arrays import Flags, Floats
from intersubject.errors import ConvergenceError
from intersubject.thresholds.solver import NEGLIGIBLE_LINK

_MAX_SWEEPS = 2000
_MAX_PASSES = 20
# Overshooting each coordinate step halves the work on strongly correlated regions.
_RELAXATION = 1.6


def precision_path(
    covariance: Floats, penalised: Flags, alphas: Iterable[float], tol: float = NEGLIGIBLE_LINK
) -> Iterator[Floats]:
    """Yield the minimiser of tr(Ω S) − logdet Ω + λ Σ |ω_jk| over `penalised`, for each λ.

    Args:
        covariance: S, which is positive definite once its penalised entries are zeroed.
        penalised: A symmetric mask with a false diagonal.
        alphas: The penalties; a falling order is fastest.
        tol: The largest partial correlation that may remain at an entry taken to be zero.
    """
    offset = -covariance * penalised
    for alpha in alphas:
        # A mixture of S and the last W, so positive definite and within the new bounds.
        offset *= alpha / max(np.abs(offset).max(), alpha)
        for _ in range(_MAX_SWEEPS):
            precision = np.linalg.inv(covariance + offset)
            precision = (precision + precision.T) / 2
            vanishing = penalised & (offset * np.sign(precision) < alpha * (1 - 1e-9))
            scale = np.sqrt(np.diag(precision))
            if np.abs(precision / np.outer(scale, scale)).max(where=vanishing, initial=0) <= tol:
                break
            _sweep(covariance, penalised, alpha, offset, precision)
        else:
            raise ConvergenceError(
                f"The penalised likelihood did not converge at alpha={alpha:.3g}: raise alpha."
            )
        yield np.where(vanishing, 0.0, precision)


@njit(cache=True, nogil=True, fastmath=True)
def _sweep(
    covariance: Floats, penalised: Flags, alpha: float, offset: Floats, precision: Floats
) -> None:
    """Improve each column of W = S + `offset` in turn, and keep `precision` its inverse."""
    d = len(covariance)
    for j in range(d):
        # Without column j the inverse of W is G = Ω − ω ωᵀ / ω_jj; minimise w G wᵀ in the box.
        old = precision[j] / np.sqrt(precision[j, j])
        slope = -precision[j] / precision[j, j]
        opening = 0.0
        for _ in range(_MAX_PASSES):
            gain = 0.0
            for k in range(d):
                if not penalised[j, k]:
                    continue
                curvature = precision[k, k] - old[k] ** 2
                moved = offset[j, k] - _RELAXATION * slope[k] / curvature
                moved = min(max(moved, -alpha), alpha)
                step = moved - offset[j, k]
                if step != 0.0:
                    offset[j, k] = offset[k, j] = moved
                    gain += curvature * step**2
                    source, weight = precision[k], old[k]
                    for i in range(d):
                        slope[i] += step * (source[i] - weight * old[i])
            opening = max(opening, gain)
            if gain <= 0.01 * opening:
                break

        slope[j] = -1.0
        new = slope / np.sqrt(-np.sum(slope * (covariance[j] + offset[j])))
        for k in range(d):
            target, gained, lost = precision[k], new[k], old[k]
            for i in range(d):
                target[i] += gained * new[i] - lost * old[i]
