"""Inner loops over time × region arrays in which NaN marks what is missing.

The innermost loop always runs along a row, so it vectorises without reordering any sum, and a
region's result does not depend on which other regions are in the array.
"""

import numpy as np
from numba import njit

from intersubject.arrays import Floats, Indices
from intersubject.thresholds.marginal import CONSTANT_SPREAD, LEAST_SPREAD, MIN_ROWS

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_kernel
def standardise(series: Floats, out: Floats, spread: Floats, count: Floats) -> None:
    """Write z-scores, and each column's standard deviation and count. Constants become NaN."""
    n_rows, width = series.shape
    mean = np.zeros(width)
    for j in range(width):
        spread[j] = count[j] = 0.0
    for t in range(n_rows):
        for j in range(width):
            value = np.float64(series[t, j])
            mean[j] += value if value == value else 0.0
            count[j] += 1.0 if value == value else 0.0
    for j in range(width):
        mean[j] /= count[j]
    for t in range(n_rows):
        for j in range(width):
            value = series[t, j] - mean[j]
            spread[j] += value * value if value == value else 0.0
    scale = np.zeros(width)
    for j in range(width):
        spread[j] = np.sqrt(spread[j] / count[j])
        if not spread[j] > CONSTANT_SPREAD * abs(mean[j]):
            spread[j], count[j] = np.nan, 0.0
        scale[j] = 1.0 / spread[j]
    for t in range(n_rows):
        for j in range(width):
            out[t, j] = (series[t, j] - mean[j]) * scale[j]


@_kernel
def add_subject(scores: Floats, weight: Floats, total: Floats, count: Floats) -> None:
    """Add a subject to the group's running sum, and to its count of subjects."""
    for t in range(scores.shape[0]):
        for j in range(scores.shape[1]):
            value = scores[t, j] * weight[j]
            total[t, j] += value if value == value else 0.0
            count[t, j] += np.float32(value == value)


@_kernel
def mean_of_others(
    scores: Floats, weight: Floats, total: Floats, count: Floats, out: Floats
) -> None:
    """Write the group's mean without this subject: NaN where nobody else has a value."""
    for t in range(scores.shape[0]):
        for j in range(scores.shape[1]):
            value = scores[t, j] * weight[j]
            rest = np.float32(total[t, j] - (value if value == value else 0.0))
            others = count[t, j] - np.float32(value == value)
            out[t, j] = rest / others if others > 0 else np.float32(np.nan)


@_kernel
def paired_sums(first: Floats, second: Floats) -> tuple[Floats, ...]:
    """Return each column's count, Σa, Σb, Σa², Σb² and Σab over the rows that both have."""
    width = first.shape[1]
    count, sum_a, sum_b = np.zeros(width), np.zeros(width), np.zeros(width)
    sum_aa, sum_bb, sum_ab = np.zeros(width), np.zeros(width), np.zeros(width)
    for t in range(first.shape[0]):
        for j in range(width):
            x, y = np.float64(first[t, j]), np.float64(second[t, j])
            both = (x == x) & (y == y)
            a, b = x if both else 0.0, y if both else 0.0
            count[j] += 1.0 if both else 0.0
            sum_a[j] += a
            sum_b[j] += b
            sum_aa[j] += a * a
            sum_bb[j] += b * b
            sum_ab[j] += a * b
    return count, sum_a, sum_b, sum_aa, sum_bb, sum_ab


@_kernel
def pair_products(scores: Floats, out: Floats) -> None:
    """Add each pair of subjects' column-by-column products to a row of `out`."""
    n_subjects, n_rows, width = scores.shape
    # Eight rows at a time stay in cache for all pairs, and are few enough to sum in float32.
    whole = n_rows - n_rows % 8
    for start in range(0, whole, 8):
        pair = 0
        for first in range(n_subjects):
            a = scores[first, start : start + 8]
            for second in range(first + 1, n_subjects):
                b = scores[second, start : start + 8]
                for j in range(width):
                    product = np.float32(0.0)
                    for t in range(8):
                        product += a[t, j] * b[t, j]
                    out[pair, j] += product
                pair += 1
    for t in range(whole, n_rows):
        pair = 0
        for first in range(n_subjects):
            for second in range(first + 1, n_subjects):
                for j in range(width):
                    out[pair, j] += scores[first, t, j] * scores[second, t, j]
                pair += 1


@_kernel
def tapered(scores: Floats, taper: Floats) -> Floats:
    """Return the scores times each row's weight, with zeros for what is missing."""
    out = np.empty_like(scores)
    for t in range(scores.shape[0]):
        for j in range(scores.shape[1]):
            value = scores[t, j]
            out[t, j] = value * taper[t] if value == value else np.float32(0.0)
    return out


@_kernel
def power_polynomials(spectra: np.ndarray) -> Floats:
    """Sum over frequencies the products of each two, three and four subjects' powers.

    These count pairs, triangles and squares of subjects. A fourth row is the first with each power
    squared. `spectra` is frequency × subject × region.
    """
    n_frequencies, n_subjects, width = spectra.shape
    totals = np.zeros((4, width))
    two, three, four, doubled = totals[0], totals[1], totals[2], totals[3]
    for f in range(n_frequencies):
        one, pairs, triples = np.zeros(width), np.zeros(width), np.zeros(width)
        squares = np.zeros(width)
        for subject in range(n_subjects):
            for j in range(width):
                value = spectra[f, subject, j]
                power = np.float64(value.real * value.real + value.imag * value.imag)
                four[j] += triples[j] * power
                triples[j] += pairs[j] * power
                pairs[j] += one[j] * power
                one[j] += power
                doubled[j] += squares[j] * power * power
                squares[j] += power * power
        two += pairs
        three += triples
    return totals


@_kernel
def unit_scores(scores: Floats, rows: Indices) -> Floats:
    """Return some rows of subject × time × region scores, each series centred and with norm 1.

    What is missing becomes zero, as does a series that is too short or constant in these rows.
    """
    n_subjects, _, width = scores.shape
    out = np.empty((n_subjects, len(rows), width), np.float32)
    zero = np.float32(0.0)
    for subject in range(n_subjects):
        mean, squares = np.zeros(width, np.float32), np.zeros(width, np.float32)
        count = np.zeros(width, np.float32)
        for row in rows:
            values = scores[subject, row]
            for j in range(width):
                value = values[j] if values[j] == values[j] else zero
                mean[j] += value
                squares[j] += value * value
                count[j] += np.float32(values[j] == values[j])
        scale = np.zeros(width, np.float32)
        for j in range(width):
            mean[j] /= count[j]
            spread = squares[j] - count[j] * mean[j] * mean[j]
            if count[j] >= MIN_ROWS and spread > LEAST_SPREAD * squares[j]:
                scale[j] = 1 / np.sqrt(spread)
        for t in range(len(rows)):
            values, own = scores[subject, rows[t]], out[subject, t]
            for j in range(width):
                own[j] = (values[j] - mean[j]) * scale[j] if values[j] == values[j] else zero
    return out
