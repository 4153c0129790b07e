"""Regress narrow lines out of a recording. Frequencies are in cycles a row."""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Floats, run_slices
from intersubject.thresholds.dyads import (
    LEAST_DRIFT_DEGREE,
    ROWS_A_DEGREE,
    SECONDS_A_DEGREE,
    STRETCH_ROWS,
    STRETCH_SECONDS,
)


def without_lines(
    values: Floats, run_lengths: Sequence[int], lines: Floats, tr: float | None
) -> Floats:
    """Return a copy of time × channel values with the lines regressed out, stretch by stretch.

    The fit is to differences between rows. Otherwise slow waves would leak into it at a stretch's
    ends, and put the same artefact at the same moments into everyone.
    """
    result = values.copy()
    complete: dict[int, tuple[Floats, Floats]] = {}
    for run in run_slices(run_lengths):
        n_stretches = -(-(run.stop - run.start) // stretch_rows(tr))
        for stretch in np.array_split(result[run], n_stretches):
            if len(stretch) not in complete:
                waves = _waves(len(stretch), lines, tr)
                complete[len(stretch)] = waves, _fitter(np.diff(waves, axis=0))
            waves, fitter = complete[len(stretch)]
            steps = np.diff(stretch, axis=0)
            present = ~np.isnan(steps).all(axis=1)
            if present.sum() <= 2 * waves.shape[1]:
                continue
            if not present.all():
                fitter, steps = _fitter(np.diff(waves, axis=0)[present]), steps[present]
            stretch -= waves @ (fitter @ steps)
    return result


def stretch_rows(tr: float | None) -> int:
    """Return the most rows over which a line is taken to keep its frequency."""
    return max(round(STRETCH_SECONDS / tr), 1) if tr else STRETCH_ROWS


def _waves(length: int, lines: Floats, tr: float | None) -> Floats:
    """Return sines and cosines at the lines, times polynomials that let them drift."""
    degree = LEAST_DRIFT_DEGREE + length / (SECONDS_A_DEGREE / tr if tr else ROWS_A_DEGREE)
    drift = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), int(degree))
    angles = 2 * np.pi * np.outer(np.arange(length), lines)
    return (np.c_[np.cos(angles), np.sin(angles)][:, :, None] * drift[:, None]).reshape(length, -1)


def _fitter(waves: Floats) -> Floats:
    return np.linalg.pinv(waves, rtol=1e-3)
