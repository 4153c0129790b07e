"""Notice a recording that was given twice, even if rescaled or with its columns shuffled."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.errors import InputError
from intersubject.io.recording import Recording
from intersubject.thresholds.reading import MIN_ROWS, SAME

_SCREEN_ROWS = 16
_CONFIRM_ROWS = 128
_CONFIRM_COLUMNS = 15


def refuse_duplicates(runs: Sequence[Recording]) -> None:
    """Raise `InputError` if most of one run's regions are copies of another's.

    One region of each run is sought in all runs of that length, on a few rows, so the cost is far
    below that of a pass over the data.
    """
    by_length = defaultdict(list)
    for run in runs:
        by_length[len(run.values)].append(run)
    with np.errstate(all="ignore"):
        for group in by_length.values():
            if len(group) > 1:
                _search(group)


def _search(runs: list[Recording]) -> None:
    probes = np.column_stack([_probe(run.values) for run in runs])
    for index, run in enumerate(runs):
        rows = np.flatnonzero(np.isfinite(probes[:, index]))
        if len(rows) < MIN_ROWS:
            continue
        few = _spread(rows, _SCREEN_ROWS)
        for other in np.flatnonzero(_found(probes[few], run.values[few])):
            if other != index and _is_copy(runs[other].values, run.values, rows):
                first, second = (runs[i].source for i in sorted((index, int(other))))
                raise InputError(
                    f"{first} and {second} are the same recording; give each recording once"
                )


def _probe(values: Floats) -> Floats:
    """A column that varies, from the middle, where no index or time column is."""
    middle = values.shape[1] // 2
    if (column := values[:, middle].copy())[0] != column[-1] and np.isfinite(column[0]):
        return column
    sample = values[_spread(np.arange(len(values)), _CONFIRM_ROWS)]
    varying = np.flatnonzero(np.fmin.reduce(sample) < np.fmax.reduce(sample))
    return values[:, varying[len(varying) // 2]] if varying.size else column


def _is_copy(copy: Floats, original: Floats, rows: Indices) -> bool:
    rows = _spread(rows, _CONFIRM_ROWS)
    sample = copy[rows]
    columns = _spread(np.flatnonzero(np.ptp(sample, axis=0) > 0), _CONFIRM_COLUMNS)
    return bool(_found(sample[:, columns], original[rows]).sum() > len(columns) / 2)


def _found(wanted: Floats, among: Floats) -> np.ndarray:
    """Whether each wanted column is perfectly correlated with some column of `among`."""
    correlation = _unit(wanted).T @ _unit(among)
    return np.fmax.reduce(np.abs(correlation, out=correlation), axis=1) > SAME


def _unit(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return centred


def _spread(indices: Indices, count: int) -> Indices:
    return indices[:: max(1, len(indices) // count)][:count]
