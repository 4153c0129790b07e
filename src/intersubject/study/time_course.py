"""Lay a time course of the stimulus, such as a rating of suspense, on a study's rows."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats, run_slices
from intersubject.errors import InputError
from intersubject.io.cells import is_number
from intersubject.io.side_table import SideTable, read_side_table
from intersubject.study.study import Study
from intersubject.wording import first_few

_TIMES = ("onset", "time", "seconds")


def time_course(
    study: Study, given: Any, column: str | None, delay: float
) -> tuple[Study, Floats, str]:
    """Return the study with the file among its inputs, a value for each row, and the values' name.

    Args:
        study: The recordings.
        given: A value for each row of the runs, before or after trimming: a sequence, a table or
            its path. A table for one run may instead have the seconds of its values as `onset`.
        column: The table's column, if it has several.
        delay: Seconds by which the signal follows the time course.
    """
    if not np.isfinite(delay):
        raise InputError(f"delay must be a number of seconds, not {delay}")
    table = _as_table(given)
    clock = table.find(*_TIMES)
    others = [name for name in table.cells if name != clock]
    if column is None and len(others) != 1:
        raise InputError(f"{table.source} has the columns {first_few(others)}; name one (--column)")
    name = str(table.column(column or others[0]).name)
    values, seconds = table.numbers(name), None if clock is None else table.numbers(clock)
    if not (known := np.isfinite(values + (0 if seconds is None else seconds))).all():
        raise InputError(
            f"{table.where(table.cells.index[known.argmin()])} has no value; fill it in"
        )
    if (delay or clock) and study.tr is None:
        raise InputError("times are in seconds, so give the seconds between rows (tr=, or --tr)")
    tr, trimmed = study.tr or 1, study.run_starts or (0,) * len(study.run_lengths)
    if seconds is None:
        course = _by_row(values, study.run_lengths, trimmed, delay / tr, table.source)
    else:
        start = study.start_times.get(study.run_names[0], 0)
        rows = (trimmed[0] + np.arange(study.run_lengths[0])) * tr + start
        _check_times(seconds, rows, tr, len(study.run_lengths), table.source)
        course = np.interp(rows - delay, seconds, values)
    inputs, dropped = (*study.inputs, *table.files), (*study.dropped, *table.dropped)
    return (
        replace(study, inputs=inputs, dropped=dropped),
        course,
        name if table.has_header else "the time course",
    )


def _as_table(given: Any) -> SideTable:
    if not isinstance(given, pd.DataFrame | str | PathLike):
        if np.ndim(given) != 1:
            raise InputError(
                f"a time course needs one value a row, not the shape {np.shape(given)}"
            )
        given = pd.DataFrame({getattr(given, "name", None) or "the time course": list(given)})
    return read_side_table(
        given,
        "time course",
        lambda cells: any(c and not is_number(c) and c.lower() != "n/a" for c in cells),
    )


def _by_row(
    values: Floats, lengths: tuple[int, ...], trimmed: tuple[int, ...], late: float, source: str
) -> Floats:
    if len(values) == sum(lengths):
        trimmed = (0,) * len(lengths)
    elif len(values) != sum(lengths) + sum(trimmed):
        raise InputError(
            f"{source} has {len(values)} values for {sum(lengths)} rows; give one a row, or their "
            "seconds in a column named onset"
        )
    runs = [values[rows] for rows in run_slices(np.add(lengths, trimmed).tolist())]
    rows = [np.arange(len(run)) for run in runs]
    return np.concatenate(
        [
            np.interp(own[skip:] - late, own, run)
            for run, own, skip in zip(runs, rows, trimmed, strict=True)
        ]
    )


def _check_times(seconds: Floats, rows: Floats, tr: float, n_runs: int, source: str) -> None:
    if n_runs > 1:
        raise InputError(
            f"{source}: with several runs, give one value a row and no column of times"
        )
    if len(seconds) < 2 or (np.diff(seconds) <= 0).any():
        raise InputError(f"{source}: the times must rise from each line to the next")
    margin = max(np.diff(seconds).max(), 2 * tr)
    if seconds[0] > rows[0] + margin or seconds[-1] < rows[-1] - margin:
        raise InputError(
            f"{source} runs from {seconds[0]:g} to {seconds[-1]:g} s, but the recording from "
            f"{rows[0]:g} to {rows[-1]:g} s; it must cover the recording"
        )
