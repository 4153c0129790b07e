"""Find the rows and columns that hold no recording, though they hold numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.io.clocks import is_evenly_spaced
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.reading import CHANCE_FROZEN, EXACT_STEPS, MIN_ROWS

# Each search screens a few rows or columns first, so that clean data cost next to nothing.
_SCREENED = 6
_COLUMNS_COMPARED = 64


def counting_columns(values: Floats) -> list[int]:
    """The columns that rise or fall in equal steps."""
    if len(values) < 2 * MIN_ROWS:
        return []
    with np.errstate(all="ignore"):
        step = (values[-1] - values[0]) / (len(values) - 1)
        even = (np.abs(np.diff(values[:3], axis=0) - step) < EXACT_STEPS * np.abs(step)).all(axis=0)
    suspects = np.flatnonzero(even).tolist()
    return [column for column in suspects if is_evenly_spaced(values[:, column], EXACT_STEPS)]


def frozen_rows(values: Floats, clocks: Sequence[int]) -> Flags:
    """The rows that are all zeros or repeat the row before, where a signal would hardly do so.

    AFNI writes zeros for censored volumes, and a device that drops out repeats its last sample.
    """
    width = values.shape[1]
    screened = [column for column in range(0, width, -(-width // 3)) if column not in clocks]
    if not _alike(values[:, screened]).any():
        return np.zeros(len(values), bool)
    sample = np.delete(values, clocks, axis=1)[:, :: -(-width // _COLUMNS_COMPARED)]
    sample = sample[:, np.fmin.reduce(sample) < np.fmax.reduce(sample)]
    frozen = np.zeros(len(values), bool)
    for cells in (
        sample == 0,
        np.vstack([np.zeros_like(sample[:1], bool), sample[1:] == sample[:-1]]),
    ):
        rows = np.asarray(cells.all(axis=1))
        others = cells[~rows & ~frozen]
        chance = ((others.sum() + 1) / (others.size + 2)) ** sample.shape[1]
        # Where most rows are repeated, a slower recording was brought up to another's rate.
        stretches = np.count_nonzero(rows[1:] & ~rows[:-1])
        if chance < CHANCE_FROZEN and 2 * stretches < len(others):
            frozen |= rows
    return frozen


def _alike(columns: Floats) -> Flags:
    """The rows whose known cells are all zero, or all as in the row before."""
    unknown = np.isnan(columns)
    rows = ((columns == 0) | unknown).all(axis=1)
    rows[1:] |= ((columns[1:] == columns[:-1]) | unknown[1:]).all(axis=1)
    return rows & ~unknown.all(axis=1) if not unknown.all() else rows


def without_common_columns(study: Study) -> Study:
    """Leave out the columns that are the very same in everyone: triggers, clocks, stimuli."""
    if len(study.data) < 2 or any(
        names is not study.regions[0] and names != study.regions[0] for names in study.regions
    ):
        return study
    n_rows = len(study.data[0])
    rows = np.linspace(0, n_rows - 1, _SCREENED + 2).astype(int)[1:-1]
    suspects = np.flatnonzero(~_differ([values[rows] for values in study.data]))
    if not suspects.size:
        return study
    columns = [values[:, suspects] for values in study.data]
    # At least two subjects must have a value on enough of the same rows.
    compared = (sum(~np.isnan(values) for values in columns) > np.ones(1)).sum(axis=0) >= MIN_ROWS
    common = suspects[compared & ~_differ(columns)]
    if not common.size:
        return study
    data = tuple(values.copy() for values in study.data)
    for values in data:
        values[:, common] = np.nan
    reason = "the same numbers in every subject, as of a trigger or clock"
    dropped = [Dropped("region", study.regions[0][column], reason) for column in common]
    return replace(study, data=data, dropped=(*study.dropped, *dropped))


def _differ(subjects: Sequence[Floats]) -> Flags:
    """The columns in which two subjects have different values on some row."""
    low = high = subjects[0]
    for values in subjects[1:]:
        low, high = np.fmin(low, values), np.fmax(high, values)
    return np.asarray((low < high).any(axis=0))
