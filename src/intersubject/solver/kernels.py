"""The compiled inner loop."""

import numpy as np
from numba import njit

from intersubject.arrays import Floats, Indices


@njit(cache=True, nogil=True, fastmath=True)
def sweep(
    w: Floats,
    u: Floats,
    rows: Indices,
    columns: Indices,
    gradient: Floats,
    penalty: Floats,
    values: Floats,
) -> float:
    size = len(w)
    column = np.empty(size)
    current = -1
    worst = 0.0
    for e in range(len(rows)):
        j, i = rows[e], columns[e]
        if j != current:
            current = j
            for k in range(size):
                column[k] = u[k, j]
        slope = gradient[e]
        for k in range(size):
            slope += w[i, k] * column[k]
        curvature = w[i, i] * w[j, j] + (w[i, j] ** 2 if i != j else 0.0)
        pull = curvature * values[e] - slope
        new = (max(pull - penalty[e], 0.0) + min(pull + penalty[e], 0.0)) / curvature
        step = new - values[e]
        if step != 0.0:
            worst = max(worst, abs(step) * curvature)
            values[e] = new
            for k in range(size):
                u[i, k] += step * w[j, k]
            if i != j:
                for k in range(size):
                    u[j, k] += step * w[i, k]
            column[i] = u[i, j]
            column[j] = u[j, j]
    return worst
