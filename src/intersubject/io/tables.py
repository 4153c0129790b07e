"""Time series in text tables and workbooks."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.cells import are_labels, is_number
from intersubject.io.clocks import CLOCK
from intersubject.io.frames import from_frame
from intersubject.io.ledger import Dropped
from intersubject.io.lines import passed_over, read_sheets
from intersubject.io.options import ReadOptions
from intersubject.io.orientation import (
    TIME_BY_REGION,
    ask_orientation,
    column_a_subject,
    confirm_time_runs_down,
)
from intersubject.io.recording import Recording
from intersubject.io.roles import IDENTIFIER, REGION
from intersubject.io.text import Table, parse_table
from intersubject.thresholds.reading import MIN_ROWS
from intersubject.wording import first_few

# What programs call columns that have no names, and what people call time points.
_COUNTED = re.compile(r"(v|var|t|tr|time|timepoint|tp|vol|volume|frame)?[ _]?(\d+(\.\d+)?)", re.I)


def read_table(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a text file or a workbook, whose sheets may be subjects or runs."""
    sheets, axes = read_sheets(path), options.axes or ()
    if len(axes) == 3:
        if "" in sheets or axes[0] in TIME_BY_REGION:
            raise InputError(f"{path}: a table has two axes, but the orientation names three")
        each = replace(options, axes=axes[1:])
        return [
            replace(run, subject=name) if axes[0] == "subject" else replace(run, run=name)
            for name, text in sheets.items()
            for run in _read_sheet(text, path, f"{path}, sheet {name}", each)
        ]
    name = _choose_sheet(sheets, path, options.variable)
    runs = _read_sheet(sheets.pop(name), path, str(path), options)
    others = [
        Dropped("file", f"{path}, sheet {other}", f"sheet {name} is read") for other in sheets
    ]
    return [replace(run, dropped=(*run.dropped, *others)) for run in runs]


def _choose_sheet(sheets: dict[str, str], path: Path, wanted: str | None) -> str:
    if wanted in sheets:
        return str(wanted)
    # A sheet of notes has too few lines to be a recording.
    long = [name for name, text in sheets.items() if text.count("\n") >= MIN_ROWS]
    if len(sheets) == 1 or (len(long) == 1 and wanted is None):
        return next(iter(long or sheets))
    if not sheets:
        raise InputError(f"{path}: the file is empty")
    raise InputError(
        f"{path}: choose a sheet with --variable (variable=) from {first_few(sheets)}; or if each "
        "is a subject, pass --orientation subject-by-time-by-region"
    )


def _read_sheet(text: str, path: Path, source: str, options: ReadOptions) -> list[Recording]:
    netts = extension(path) == ".netts"
    header = False if netts and options.header is None else options.header
    table = parse_table(text, source, header, afni=extension(path) == ".1d")
    axes = options.axes
    if axes is None and (netts or _lists_regions(table)):
        axes = TIME_BY_REGION[::-1]
    if axes is not None and axes[0] != "time":
        runs = from_frame(_transposed(table, source), source)
    else:
        runs = _rows_as_time(table.frame, source, options)
    if axes is not None and "region" not in axes:
        runs = [one for run in runs for one in column_a_subject(run)]
    dropped = passed_over(source, table.passed_over, "a title, comment, unit or note")
    return [replace(run, dropped=dropped) for run in runs]


def _rows_as_time(frame: pd.DataFrame, source: str, options: ReadOptions) -> list[Recording]:
    recordings = from_frame(frame, source, id_column=options.id_column, in_file=True)
    first = recordings[0]
    if options.axes is None and options.id_column is None and _is_counted(first.regions):
        corner = str(frame.columns[0])
        if first.ids is not None and not IDENTIFIER.fullmatch(corner):
            why = "the rows have names and the columns only numbers, as if transposed"
            raise ask_orientation(source, first.values.shape, why)
        if first.ids is None and not re.match("time|onset|sec", corner, re.IGNORECASE):
            confirm_time_runs_down(first.values, source)
    return recordings


def _lists_regions(table: Table) -> bool:
    """Whether the first column is headed "region" or the like, and holds labels."""
    first = table.frame.iloc[:, 0]
    headed = table.has_header and REGION.fullmatch(str(first.name))
    return bool(headed and first.is_unique and (first.dtype.kind != "f" or not (first % 1).any()))


def _is_counted(names: tuple[str, ...] | None) -> bool:
    """Whether column names are absent or only count the columns, as time points' would."""
    if names is None:
        return True
    ends = [_COUNTED.fullmatch(name) for name in (names[0], names[len(names) > 1], names[-1])]
    numbers = [float(found[2]) for found in ends if found]
    if len(numbers) < 3:
        return False
    first, second, last = numbers
    return abs(first + (second - first) * (len(names) - 1) - last) < 1e-6 * abs(last)


def _transposed(table: Table, source: str) -> pd.DataFrame:
    frame = table.frame.dropna(how="all") if _has_row_labels(table, source) else None
    if frame is None:
        return pd.DataFrame(table.frame.to_numpy().T)
    return pd.DataFrame(frame.iloc[:, 1:].to_numpy().T, columns=frame.iloc[:, 0].tolist())


def _has_row_labels(table: Table, source: str) -> bool:
    first, *rest = zip(*(row for row in table.corner if any(row)), strict=False)
    if not any(map(is_number, first)) and any(first) and table.frame.iloc[:, 0].notna().any():
        return True
    name = str(table.frame.columns[0])
    labelled = are_labels(first, rest)
    if (
        table.has_header
        and labelled is not False
        and (CLOCK.fullmatch(name) or REGION.fullmatch(name))
    ):
        return True
    if labelled is None:
        raise InputError(
            f"{source}: the first column may be region numbers or data; add a header row that "
            "calls it 'region', or remove it"
        )
    return labelled
