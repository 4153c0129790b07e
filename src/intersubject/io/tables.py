"""Time series in CSV, TSV and AFNI text files."""

import re
from pathlib import Path

import pandas as pd

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.cells import are_labels, is_number
from intersubject.io.frames import CLOCK, IDENTIFIER, from_frame
from intersubject.io.options import ReadOptions
from intersubject.io.orientation import TIME_BY_REGION, ask_orientation, confirm_time_runs_down
from intersubject.io.recording import Recording
from intersubject.io.text import Table, parse_table

_REGION = re.compile(r"(region|roi|parcel|node|channel|voxel)s?([ _.]?(name|label|id))?", re.I)
# What programs call columns that have no names, and what people call time points.
_COUNTED = re.compile(r"(v|var|t|tr|time|timepoint|tp|vol|volume|frame)?[ _]?(\d+(\.\d+)?)", re.I)


def read_table(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a text file, whose rows are time points unless its format or labels say otherwise."""
    netts = extension(path) == ".netts"
    table = parse_table(path, False if netts and options.header is None else options.header)
    frame, source = table.frame, str(path)
    axes = options.axes
    if axes is None and (netts or _lists_regions(table)):
        axes = TIME_BY_REGION[::-1]
    if axes is not None and len(axes) != 2:
        raise InputError(f"{source}: a table has two axes, but the orientation names three")
    if axes == TIME_BY_REGION[::-1]:
        return from_frame(_transposed(table, source), source)

    recordings = from_frame(frame, source, id_column=options.id_column, in_file=True)
    first = recordings[0]
    if axes is None and options.id_column is None and _is_counted(first.regions):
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
    headed = table.has_header and _REGION.fullmatch(str(first.name))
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
        and (CLOCK.fullmatch(name) or _REGION.fullmatch(name))
    ):
        return True
    if labelled is None:
        raise InputError(
            f"{source}: the first column may be region numbers or data; add a header row that "
            "calls it 'region', or remove it"
        )
    return labelled
