"""Rows of an approximate inverse: M with ‖M S − I‖_max ≤ λ′."""

from dataclasses import dataclass

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import ConvergenceError
from intersubject.inference.chord.homotopy import lasso_row
from intersubject.inference.chord.options import RowKind
from intersubject.parallel import parallel_map
from intersubject.thresholds.solver import RAISED_BOUND, ROUNDING


@dataclass(frozen=True, eq=False)
class InverseRows:
    """Some rows of an approximate inverse.

    Attributes:
        matrix: The rows.
        bounds: The λ′ that each row meets: the one asked for, or more where that is infeasible.
    """

    matrix: Floats
    bounds: Floats


def inverse_rows(covariance: Floats, wanted: Indices, bound: float, kind: RowKind) -> InverseRows:
    """Return the `wanted` rows, of least variance (`"lasso"`) or of least ℓ₁ norm (`"l1"`).

    Raises:
        ConvergenceError: If a row does not meet its constraint.
    """
    covariance = np.ascontiguousarray(covariance, dtype=float)
    batches = np.array_split(wanted, -(-len(wanted) // 32))
    solved = parallel_map(_solve_batch, batches, covariance, float(bound), kind)
    matrix, bounds = (np.concatenate(parts) for parts in zip(*solved, strict=True))

    residual = matrix @ covariance
    residual[np.arange(len(wanted)), wanted] -= 1
    excess = np.abs(residual).max(axis=1) - bounds
    if not excess.max() <= ROUNDING:
        raise ConvergenceError(
            f"Row {wanted[excess.argmax()]} of the approximate inverse misses its bound by "
            f"{excess.max():.1e}: ask for a larger bound, or remove near copies of regions."
        )
    return InverseRows(matrix, bounds)


def least_l1_row(covariance: Floats, j: int, bound: float, likely: Flags) -> Floats:
    """Return the feasible row of least ℓ₁ norm, from HiGHS.

    It solves min ‖m‖₁ subject to ‖m S − e_j‖_max ≤ λ′: CLIME (Cai, Liu and Luo, JASA 106, 2011).
    Only the `likely` constraints are imposed at first. Others join them once they are broken.
    """
    from scipy.optimize import LinearConstraint, milp

    d = len(covariance)
    unit = np.arange(d) == j
    imposed = likely | unit
    while True:
        part, centre = covariance[imposed], unit[imposed]
        # milp, unlike linprog, takes two-sided constraints, which halves the programme.
        within_bound = LinearConstraint(np.hstack([part, -part]), centre - bound, centre + bound)
        result = milp(np.ones(2 * d), constraints=within_bound, options={"presolve": False})
        if not result.success:
            raise ConvergenceError(f"The linear programme for row {j} failed: {result.message}")
        row = result.x[:d] - result.x[d:]
        excess = np.where(imposed, -np.inf, np.abs(covariance @ row - unit) - bound)
        if excess.max() <= 0:
            return row
        imposed[np.argsort(excess)[-imposed.sum() :]] = True


def refit_rows(rows: Floats, wanted: Indices, covariance: Floats, nodes: Indices) -> Floats:
    """Adjust the `wanted` rows so that M S = I holds exactly on the diagonal and at `nodes`.

    With M and P so adjusted, M S Δ D Pᵀ = Δ for every Δ that is zero outside `nodes`, so an error
    of Θ̂ there leaves no bias. A region that copies the `nodes` gets a row of NaN.
    """
    shortfall = (wanted[:, None] == nodes) - rows @ covariance[:, nodes]
    adjusted = rows.copy()
    adjusted[:, nodes] += np.linalg.solve(covariance[np.ix_(nodes, nodes)], shortfall.T).T
    diagonal = np.sum(adjusted * covariance[wanted], axis=1, keepdims=True)
    return adjusted / np.where(np.abs(diagonal) > ROUNDING, diagonal, np.nan)


def _solve_batch(
    batch: Indices, covariance: Floats, bound: float, kind: RowKind
) -> tuple[Floats, Floats]:
    rows, bounds = np.empty((len(batch), len(covariance))), np.full(len(batch), bound)
    for i, j in enumerate(batch):
        # Both kinds of row have the same feasible set, and the lasso path finds where it empties.
        rows[i], reached = lasso_row(covariance, j, bound)
        if reached > bound:
            bounds[i] = min(RAISED_BOUND * reached, (1 + reached) / 2)
            rows[i], _ = lasso_row(covariance, j, bounds[i])
        if kind == "l1":
            # The lasso row's tight constraints are a good guess, but guessing pays only if few.
            tight = rows[i] != 0
            rows[i] = least_l1_row(covariance, j, bounds[i], tight | (tight.mean() > 0.15))
    return rows, bounds
