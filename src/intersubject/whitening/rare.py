"""Regions whose variance lies in so few rows that one coincidence would look like an edge."""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.thresholds import whitening as limits

_PROBED_ROWS = 64


def mostly_constant(subjects: Sequence[Floats]) -> Flags:
    """Return the recorded columns that hold rare events in at least half of these subjects.

    Events at a rate q change a column's value in about 2q of its rows. The coincidences of two such
    columns are Poisson rather than normal, and whitening would take the events for artefacts.
    """
    return np.mean([_mostly_constant(subject) for subject in subjects], axis=0) >= 0.5


def heavy_tailed(subjects: Sequence[Floats]) -> Flags:
    """Return the whitened columns that are too far from normal for an edge between two like them.

    A sum of n products of independent values with excess kurtoses κ₁ and κ₂ has an excess kurtosis
    near κ₁ κ₂ / n. A group's statistic averages such sums over its pairs of subjects.
    """
    kurtoses = np.array([_excess_kurtosis(subject) for subject in subjects])
    n_pairs = max(len(subjects) * (len(subjects) - 1) // 2, 1)
    products = kurtoses[0] ** 2
    if len(subjects) > 1:
        products = (kurtoses.sum(axis=0) ** 2 - (kurtoses**2).sum(axis=0)) / (2 * n_pairs)
    least = max(limits.HEAVY_TAILS * len(subjects[0]) * n_pairs, limits.LEAST_KURTOSIS**2)
    return products > least


def _mostly_constant(subject: Floats) -> Flags:
    # A glance at some rows clears nearly every measured signal.
    step = len(subject) // _PROBED_ROWS + 1
    rare = (subject[1::step] == subject[:-1:step]).any(axis=0)
    if rare.any():
        values = subject[:, rare]
        values = values[~np.isnan(values).all(axis=1)]
        rate = (values[1:] != values[:-1]).mean(axis=0) / 2
        rare[rare] = rate < limits.RARE_EVENTS
    return rare


def _excess_kurtosis(rows: Floats) -> Floats:
    squares = rows * rows
    second, fourth = np.einsum("ij->j", squares), np.einsum("ij,ij->j", squares, squares)
    return (len(rows) * fourth / np.where(second > 0, second, np.inf) ** 2 - 3).clip(0)
