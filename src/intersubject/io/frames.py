"""The recordings in a table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.cells import is_text
from intersubject.io.clocks import CLOCK, as_seconds, clock_unit, ticks
from intersubject.io.recording import Recording, as_floats
from intersubject.io.roles import IDENTIFIER, TIME, column_roles

_WITH_UNIT = re.compile(r"\D{0,2}\d[\d.,]*\s*\D{0,5}")
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def from_frame(
    frame: pd.DataFrame, source: str, *, id_column: str | None = None, in_file: bool = False
) -> list[Recording]:
    """The recordings in a table: one, unless a column says which subject or run each row is of.

    Args:
        frame: Time points or samples as rows.
        source: Its name, for messages.
        id_column: The column that identifies rows, if its name or content does not show it.
        in_file: Whether the table was parsed from text, and so is indexed by line number.
    """
    names = [_name(name) for name in frame.columns.tolist()]
    unnamed = isinstance(frame.columns, pd.RangeIndex) and names[:1] == ["0"]
    values, words = _numbers_and_words(frame, names, source, in_file)
    blank = np.full(len(frame), in_file)
    if in_file:
        blank &= np.isnan(values).all(axis=1)
        for column in words.values():
            blank &= column == ""
    roles = column_roles(values, words, names, ~blank, id_column, source)
    if unnamed and not in_file:
        roles = {column: role for column, role in roles.items() if column in words}
    regions = [column for column in range(len(names)) if column not in roles]
    if not regions:
        raise InputError(f"{source}: no column holds a region's numbers")

    if nameless := [column + 1 for column in regions if not names[column]]:
        raise InputError(f"{source}: column {nameless[0]} has no name; name it or remove it")

    def labels(role: str) -> np.ndarray | None:
        column = next((column for column in roles if roles[column] == role), None)
        if column is None:
            return None
        return words[column] if column in words else np.array([_name(v) for v in values[:, column]])

    timed = [column for column in roles if roles[column] == TIME and column not in words]
    clock, unit = _clock(values[:, timed], [names[column] for column in timed], ~blank)
    dated = [pd.Index(words[column]) for column in words if roles.get(column) == TIME]
    for times in dated + ([frame.index] if frame.index.dtype.kind in "mM" else []):
        seconds = as_seconds(times) if clock is None else None
        # Dates alone are the same on many rows, and time nothing.
        if seconds is not None and np.isfinite(seconds[~blank]).all() and ticks(seconds[~blank]):
            clock, unit = seconds, 1.0
    ids = labels("ID")
    if not in_file:
        clock, ids = _from_index(frame.index, clock, ids)
    # Where rows are numbered or named, one without a number or name is only spacing.
    rows = ~blank if roles else np.ones(len(frame), bool)
    if ids is not None and _SUMMARY.fullmatch(ids[-1]):
        raise InputError(f"{source}: the last row, {ids[-1]!r}, is not a sample; remove it")
    whole = Recording(
        values[:, regions] if roles else values,
        source,
        regions=None if unnamed else tuple(names[column] for column in regions),
        clock_unit=unit,
        blank_rows=() if roles else tuple(np.flatnonzero(blank).tolist()),
        ignored=tuple((names[c] or "(unnamed)", f"{role} column") for c, role in roles.items()),
    )
    return [
        replace(
            whole,
            values=whole.values if part.all() else whole.values[part],
            source=source + "".join(f", {name}" for name in (subject, run) if name),
            subject=subject,
            run=run,
            clock=None if clock is None else clock[part],
            tr=_seconds_a_row(clock[part] * unit) if clock is not None and unit else None,
            ids=None if ids is None else tuple(ids[part].tolist()),
        )
        for subject, of_subject in _groups(labels("subject"), rows, "")
        for run, part in _groups(labels("run"), of_subject, "run-")
    ]


def _name(label: object) -> str:
    if isinstance(label, tuple):
        return "_".join(map(_name, label))
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def _groups(
    labels: np.ndarray | None, rows: np.ndarray, prefix: str
) -> list[tuple[str | None, np.ndarray]]:
    names = [] if labels is None else list(dict.fromkeys(labels[rows].tolist()))
    if len(names) < 2:
        return [(None, rows)]
    return [(prefix + name.removeprefix(prefix), rows & (labels == name)) for name in names]


def _numbers_and_words(
    frame: pd.DataFrame, names: list[str], source: str, in_file: bool
) -> tuple[Floats, dict[int, np.ndarray]]:
    """The table as numbers, and the columns that are text throughout."""
    kinds = frame.dtypes.tolist()
    if all(isinstance(kind, np.dtype) and kind.kind in "biufc" for kind in set(kinds)):
        return as_floats(frame.to_numpy(), source), {}
    values = np.full(frame.shape, np.nan)
    words: dict[int, np.ndarray] = {}
    for column, (_, cells) in enumerate(frame.items()):
        if cells.dtype.kind in "biuf":
            values[:, column] = cells.to_numpy(float, na_value=np.nan)
            continue
        written = np.array(["" if pd.isna(cell) else _name(cell).strip() for cell in cells])
        values[:, column] = pd.to_numeric(pd.Series(written, dtype=object), errors="coerce")
        if in_file:
            values[[isinstance(cell, str) for cell in cells], column] = np.nan
        text = np.isnan(values[:, column]) & (written != "")
        if not in_file:
            text &= [is_text(cell) or any(map(str.isdigit, cell)) for cell in written]
        if not text.any():
            continue
        name = names[column]
        # Text with digits in it, among the regions, is more likely a number with a unit.
        measured = any(re.search(r"\d[.,]\d", cell) for cell in written[:20])
        leading = column == len(words) and not all(map(_WITH_UNIT.fullmatch, written[text][:20]))
        labelling = leading or CLOCK.fullmatch(name) or not measured
        if IDENTIFIER.fullmatch(name) or (np.isnan(values[:, column]).all() and labelling):
            words[column] = written
            continue
        row = int(text.argmax())
        where = f"line {frame.index[row]}" if in_file else f"row {row + 1}"
        raise InputError(
            f"{source}: {where}, column {name!r} holds text ({str(written[row])[:40]!r}) where a "
            "number belongs; correct it, or leave the cell empty if it is missing"
        )
    return values, words


def _clock(
    columns: Floats, names: list[str], rows: np.ndarray
) -> tuple[Floats | None, float | None]:
    """Of the time and index columns, the one that says most, and the seconds in its unit."""
    usable = [i for i in range(len(names)) if np.isfinite(columns[rows, i]).all()]
    if not usable:
        return None, None
    units = {i: clock_unit(names[i], columns[rows, i]) for i in usable}
    best = max(usable, key=lambda i: (units[i] is not None, i))
    return columns[:, best], units[best]


def _from_index(
    index: pd.Index, clock: Floats | None, ids: np.ndarray | None
) -> tuple[Floats | None, np.ndarray | None]:
    """A DataFrame's own index shows deleted rows or names samples. A shuffle is left as meant."""
    if index.is_unique and index.inferred_type == "string" and ids is None:
        return clock, index.to_numpy(str)
    if index.is_unique and index.dtype.kind in "iuf" and clock is None and ids is None:
        if IDENTIFIER.fullmatch(str(index.name)):
            return clock, np.array([_name(label) for label in index.tolist()])
        if index.is_monotonic_increasing:
            return index.to_numpy(float), ids
    return clock, ids


def _seconds_a_row(seconds: Floats) -> float | None:
    grid = ticks(seconds)
    return float(f"{grid.step:.6g}") if grid and len(seconds) > 1 else None
