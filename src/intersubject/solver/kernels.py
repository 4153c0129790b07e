"""The solver's one compiled loop."""

import numpy as np
from numba import njit

from intersubject.arrays import Floats, Indices

MOMENTUM = 0.8


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def descend(
    w: Floats,
    moved: Floats,
    starts: Indices,
    columns: Indices,
    gradient: Floats,
    penalty: Floats,
    values: Floats,
    allowed: Floats,
    max_sweeps: int,
    seed: int,
) -> tuple[int, bool]:
    """Run coordinate descent on tr(G Δ) + ½ tr(W Δ W Δ) + ‖penalty ∘ (Θ + Δ)‖₁.

    `starts` and `columns` list the free entries of one triangle, row by row. `values` holds Θ + Δ
    at those entries and `moved` holds Δ W; both are updated in place. Returns the number of sweeps,
    and whether the last one found each entry within `allowed` of its optimality condition.
    """
    size = len(w)
    column = np.empty(size, w.dtype)
    single = np.empty(1, w.dtype)
    order = np.arange(size)
    last_values, last_moved = values.copy(), moved.copy()
    momentum, least_travel, run = MOMENTUM, np.inf, 0
    for sweep in range(max_sweeps):
        if sweep:
            # Each sweep starts ahead of where the last one ended, as in Nesterov's method.
            single[0] = min(momentum, max(run - 1, 0) / (run + 2))
            ahead = single[0]
            for entry in range(len(values)):
                value = values[entry]
                values[entry] += ahead * (value - last_values[entry])
                last_values[entry] = value
            for i in range(size):
                for k in range(size):
                    reached = moved[i, k]
                    moved[i, k] = reached + ahead * (reached - last_moved[i, k])
                    last_moved[i, k] = reached
        settled, travel = True, 0.0
        for turn in range(size):
            # A fixed order is many times slower when all regions share one strong component.
            seed = seed * 48271 % 2147483647
            pick = turn + seed % (size - turn)
            j = order[pick]
            order[pick] = order[turn]
            order[turn] = j
            if starts[j] == starts[j + 1]:
                continue
            for k in range(size):
                column[k] = moved[k, j]
            for entry in range(starts[j], starts[j + 1]):
                i = columns[entry]
                # Passing scalars through `single` keeps the vector loops in the precision of W.
                single[0] = 0.0
                change = single[0]
                for k in range(size):
                    change += w[i, k] * column[k]
                curvature = 1.0 if i == j else 1.0 + w[i, j] * w[i, j]
                pull = curvature * values[entry] - gradient[entry] - change
                value = 0.0
                if abs(pull) > penalty[entry]:
                    value = (pull - np.copysign(penalty[entry], pull)) / curvature
                if value == values[entry]:
                    continue
                single[0] = value - values[entry]
                step = single[0]
                values[entry] = value
                travel += step * step
                if abs(step) * curvature > allowed[entry]:
                    settled = False
                for k in range(size):
                    moved[i, k] += step * w[j, k]
                if i != j:
                    for k in range(size):
                        moved[j, k] += step * w[i, k]
                column[i] = moved[i, j]
                column[j] = moved[j, j]
        if settled:
            return sweep + 1, True
        run += 1
        if travel > 2 * least_travel:
            # Momentum can diverge, and plain sweeps cannot, so it fades whenever steps grow.
            momentum, least_travel, run = 0.8 * momentum, travel, 0
        least_travel = min(least_travel, travel)
    return max_sweeps, False
