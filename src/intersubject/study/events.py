"""Lay events on a study's rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, run_slices
from intersubject.errors import InputError
from intersubject.io.bids import parse_entities
from intersubject.io.events import Events, read_events
from intersubject.io.lines import passed_over
from intersubject.study.study import Dropped, Study

# Rows count as this much of a row late, so that rounding cannot move one off a boundary.
_ROUNDING = 1e-6


def event_table(
    study: Study, events: Any, column: str = "trial_type"
) -> tuple[Study, pd.DataFrame]:
    """Read events, and time them from each run's first row.

    Args:
        study: The recordings, whose TR must be known.
        events: A table or its path, a list with one a run, or a BIDS folder.
        column: The column of labels.

    Returns:
        The study with the files in `inputs` and unused lines in `dropped`, and a table of `run`
        (its position), `onset`, `duration` (NaN if not given) and `label`. Onsets allow for
        trimming and slice timing: row k of a run is at `k * study.tr` seconds.
    """
    tr = _known_tr(study)
    runs = {name: dict(study.entities) | parse_entities(name) for name in study.run_names}
    read, dropped = read_events(events, column, runs, study.subjects)
    tables = []
    for run, (name, own) in enumerate(zip(study.run_names, read, strict=True)):
        trimmed = study.run_starts[run] if study.run_starts else 0
        start = trimmed * tr + study.start_times.get(name, 0)
        dropped += [*own.dropped, *_uncovered(own, start + study.run_lengths[run] * tr)]
        tables.append(own.table.assign(run=run, onset=own.table.onset - start))
    table = pd.concat(tables, ignore_index=True)[["run", "onset", "duration", "label"]]
    if table.empty:
        raise InputError(f"the events' column {column!r} is empty; choose another")
    table["label"] = table.label.groupby(table.label.str.lower()).transform("first")
    return replace(
        study,
        inputs=tuple(dict.fromkeys([*study.inputs, *(f for own in read for f in own.files)])),
        dropped=tuple(dict.fromkeys([*study.dropped, *dropped])),
    ), table


def scene_rows(study: Study, table: pd.DataFrame, delay: float) -> dict[str, Flags]:
    """The rows during each label's events in an `event_table`, once `delay` seconds have passed."""
    if not np.isfinite(delay):
        raise InputError(f"delay must be a number of seconds, not {delay}")
    if not (table.duration > 0).any():
        raise InputError("every event lacks an onset or a duration; give both in seconds")
    tr, runs = _known_tr(study), run_slices(study.run_lengths)
    rows = {name: np.zeros(sum(study.run_lengths), bool) for name in table.label.unique()}
    for run, onset, duration, name in table.dropna().itertuples(index=False):
        start, stop = np.ceil((np.array([onset, onset + duration]) + delay) / tr - _ROUNDING)
        rows[name][runs[run]][max(int(start), 0) : max(int(stop), 0)] = True
    return rows


def _known_tr(study: Study) -> float:
    if study.tr is None:
        raise InputError("events are in seconds, so give the seconds between rows (tr=, or --tr)")
    return study.tr


def _uncovered(events: Events, end: float) -> tuple[Dropped, ...]:
    """The events that can cover no row of a run that ends at this time."""
    table = events.table
    late = table.onset >= end
    if 2 * late.sum() > len(table):
        raise InputError(
            f"{events.source}: most events begin after the run ends at {end:.0f} s; "
            "onsets must be seconds from the start of their run, and the TR must be right"
        )
    endless = table.index[table.duration.isna() & ~late & table.duration.notna().any()]
    return (
        *passed_over(events.source, table.index[late], f"after the run's end at {end:.0f} s"),
        *passed_over(events.source, endless, "no duration is given, so only the onset counts"),
    )
