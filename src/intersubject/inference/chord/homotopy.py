"""The lasso row, min ½ m S mᵀ − m_j + λ‖m‖₁, found by following its path down from λ = 1.

The path is exact however badly S is conditioned, where coordinate descent crawls, and it ends at
the smallest λ for which any m has ‖m S − e_j‖_max ≤ λ. The active block of S is held as a lower
Cholesky factor, because an updated inverse loses all accuracy near that end. The
path is that of Osborne, Presnell and Turlach (IMA Journal of Numerical Analysis 20, 2000).
"""

import numpy as np
from numba import njit

from intersubject.arrays import Floats, Indices
from intersubject.thresholds.solver import LARGEST_ROW, SINGULAR

_kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@_kernel
def lasso_row(covariance: Floats, j: int, bound: float) -> tuple[Floats, float]:
    """Return the row and the λ that it reached, which is `bound` unless that is infeasible."""
    d = len(covariance)
    row, residual = np.zeros(d), np.zeros(d)
    residual[j] = 1.0
    signs = np.zeros(d)  # zero for a column that is not active
    active = np.empty(d, np.int64)
    factor = np.empty((d, d))
    direction, slope = np.empty(d), np.empty(d)
    size, level = 0, 1.0

    for _ in range(50 * d):  # ties could otherwise cycle
        _forward(factor, active[:size], signs, direction)
        _backward(factor, direction[:size])
        slope[:] = 0.0
        for a in range(size):
            weight, source = direction[a], covariance[active[a]]
            for k in range(d):
                slope[k] += weight * source[k]

        step, entering = _first_to_bind(residual, slope, signs, level)
        distance, leaving = _first_to_vanish(row, signs, active[:size], direction)
        move = min(step, distance, level - bound)
        norm = 0.0
        for a in range(size):
            norm += abs(row[active[a]] + move * direction[a])
        if norm * covariance[j, j] > LARGEST_ROW:
            break
        for a in range(size):
            row[active[a]] += move * direction[a]
        if move == level - bound:
            return row, bound
        for k in range(d):
            residual[k] -= move * slope[k]
        level -= move
        if distance <= step:
            size = _remove(factor, active[:size], leaving, row, signs)
            continue

        sign = np.sign(residual[entering])
        pivot = _extend(factor, covariance, active[:size], entering)
        if pivot < SINGULAR * covariance[entering, entering]:
            # The loss is flat along a null vector of S: slide until an entry vanishes.
            direction[:size] = -sign * factor[size, :size]
            _backward(factor, direction[:size])
            distance, leaving = _first_to_vanish(row, signs, active[:size], direction)
            if leaving < 0:
                break
            for a in range(size):
                row[active[a]] += distance * direction[a]
            row[entering] = sign * distance
            size = _remove(factor, active[:size], leaving, row, signs)
            pivot = _extend(factor, covariance, active[:size], entering)
            if pivot <= 0:
                break
        factor[size, size] = np.sqrt(pivot)
        active[size], signs[entering] = entering, sign
        size += 1
    return row, level


@_kernel
def _first_to_bind(
    residual: Floats, slope: Floats, signs: Floats, level: float
) -> tuple[float, int]:
    distance, first = np.inf, -1
    for k in range(len(residual)):
        if signs[k] == 0:
            for side in (1.0, -1.0):
                room, closing = max(level - side * residual[k], 0.0), 1 - side * slope[k]
                if closing > 1e-9 and room < distance * closing:
                    distance, first = room / closing, k
    return distance, first


@_kernel
def _first_to_vanish(
    row: Floats, signs: Floats, active: Indices, direction: Floats
) -> tuple[float, int]:
    distance, first = np.inf, -1
    for a, k in enumerate(active):
        if signs[k] * direction[a] < 0 and abs(row[k]) < distance * abs(direction[a]):
            distance, first = abs(row[k] / direction[a]), a
    return distance, first


@_kernel
def _forward(factor: Floats, active: Indices, right: Floats, out: Floats) -> None:
    for a in range(len(active)):
        line, total = factor[a], 0.0
        for b in range(a):
            total += line[b] * out[b]
        out[a] = (right[active[a]] - total) / line[a]


@_kernel
def _backward(factor: Floats, vector: Floats) -> None:
    for a in range(len(vector) - 1, -1, -1):
        line = factor[a]
        value = vector[a] = vector[a] / line[a]
        for b in range(a):
            vector[b] -= value * line[b]


@_kernel
def _extend(factor: Floats, covariance: Floats, active: Indices, column: int) -> float:
    """Write the factor's next line, and return the column's variance given the active ones."""
    line = factor[len(active)]
    _forward(factor, active, covariance[column], line)
    variance = covariance[column, column]
    for a in range(len(active)):
        variance -= line[a] ** 2
    return variance


@_kernel
def _remove(factor: Floats, active: Indices, position: int, row: Floats, signs: Floats) -> int:
    """Drop one active column, restore the triangle by rotations, and return the new size."""
    row[active[position]] = signs[active[position]] = 0.0
    size = len(active) - 1
    for a in range(position, size):
        active[a] = active[a + 1]
        for b in range(a + 2):
            factor[a, b] = factor[a + 1, b]
    for a in range(position, size):
        radius = np.hypot(factor[a, a], factor[a, a + 1])
        cosine, sine = factor[a, a] / radius, factor[a, a + 1] / radius
        for b in range(a, size):
            left, right = factor[b, a], factor[b, a + 1]
            factor[b, a] = cosine * left + sine * right
            factor[b, a + 1] = cosine * right - sine * left
    return size
