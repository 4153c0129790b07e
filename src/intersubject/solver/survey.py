"""Compiled passes over the iterate, each of which would take NumPy several temporary matrices."""

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.solver.kernels import kernel


@kernel
def survey(
    covariance: Floats,
    fitted: Floats,
    theta: Floats,
    groups: Indices,
    alpha: float,
    within_alpha: float,
    fewest: int,
    growth: float,
) -> tuple[Floats, Flags]:
    """Return each row's worst violation of the optimality conditions, and the entries to free.

    With G = S − W, the violation is |G_jk + λ sign Θ_jk| where Θ_jk ≠ 0 and |G_jk| − λ elsewhere,
    so a row of zeros can have a negative one. The free entries, marked in the upper triangle, are
    the support and in each row the worst `fewest` + `growth` × (its non-zeros) of the others.
    """
    size = len(theta)
    worst, free = np.empty(size), np.zeros((size, size), np.bool_)
    excess, heights, places = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for i in range(size):
        degree, group = 0, groups[i]
        for j in range(size):
            slope, value = covariance[i, j] - fitted[i, j], theta[i, j]
            penalty = within_alpha if groups[j] == group else alpha
            excess[j] = abs(slope + np.copysign(penalty, value)) if value else abs(slope) - penalty
            degree += value != 0
        room, held, floor = fewest + int(growth * degree), 0, 0.0
        highest = excess[0]
        for j in range(size):
            if excess[j] > highest:
                highest = excess[j]
            if theta[i, j]:
                free[min(i, j), max(i, j)] = True
            elif excess[j] > floor:
                # Insert it among the worst so far, which are kept in falling order.
                place = min(held, room - 1)
                held = place + 1
                while place and heights[place - 1] < excess[j]:
                    places[place], heights[place] = places[place - 1], heights[place - 1]
                    place -= 1
                places[place], heights[place] = j, excess[j]
                floor = heights[held - 1] if held == room else 0.0
        worst[i] = highest
        for j in places[:held]:
            free[min(i, j), max(i, j)] = True
    return worst, free


@kernel
def rescale(matrix: Floats, scale: Floats, out: Floats) -> None:
    """Write diag(scale) M diag(scale) to `out`, which may be of a lower precision."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            out[i, j] = matrix[i, j] * scale[i] * scale[j]


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the upper triangle into the lower, in strips that stay in the cache."""
    for top in range(0, len(matrix), 16):
        for j in range(top, len(matrix)):
            for i in range(top, min(top + 16, j)):
                matrix[j, i] = matrix[i, j]
