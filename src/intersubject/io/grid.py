"""Turn the lines of a table into its cells and numbers."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.cells import (
    has_decimal_commas,
    to_value,
)
from intersubject.io.clocks import is_evenly_spaced
from intersubject.io.lines import COMMENT


def as_frame(
    rows: dict[int, str], header: str | None, separator: str, width: int, source: str
) -> pd.DataFrame:
    """Lines as a table indexed by line number, with columns named by the header if there is one."""
    if again := [number for number, line in rows.items() if line == header]:
        raise InputError(
            f"{source}: line {again[0]} repeats the header; keep each run in its own file"
        )
    frame = _values(rows, separator, width, source)
    if header is not None:
        frame.columns = pd.Index(_names(header, separator, frame, source), dtype=object)
        return _without_padding(frame)
    first = next(line for line in rows.values() if not is_bare(line))
    padded = width > 1 and not split_line(first, separator)[-1] and frame[width - 1].isna().all()
    return frame.iloc[:, :-1] if padded else frame


def is_bare(line: str) -> bool:
    """Whether a line holds nothing but separators."""
    return not line[:1].isalnum() and not line.strip('\t;,|" ')


def split_line(line: str, separator: str) -> list[str]:
    """A line's cells, without quotes and padding."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def uncommented(line: str, separator: str) -> list[str]:
    """The cells of a header, which may be written as a comment."""
    if not COMMENT.match(line):
        return split_line(line, separator)
    cells = split_line(re.sub(r"^\s*#[ ]*", "", line), separator)
    return [cell.removeprefix("#") for cell in cells]


def _names(line: str, separator: str, frame: pd.DataFrame, source: str) -> list[str]:
    names = uncommented(line, separator)
    width = frame.shape[1]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        first = frame.iloc[:, 0]
        counted = first.dtype.kind != "f" or is_evenly_spaced(first.to_numpy())
        if frame.iloc[:, -1].isna().all() and not counted:
            names.append("")
        elif counted or (first.is_unique and not (first % 1).any()):
            names.insert(0, "")  # R leaves its column of row names out of the header.
    if len(names) != width:
        raise InputError(
            f"{source}: the header has {len(names)} names but the rows have {width} cells"
        )
    # A header saved with the numbers, as by `numpy.savetxt`, spells region 1 as 1.000e+00.
    return [
        f"{float(name):.12g}" if re.fullmatch(r"\d+\.0+|\d(\.\d+)?[eE]\+\d+", name) else name
        for name in names
    ]


def _values(rows: dict[int, str], separator: str, width: int, source: str) -> pd.DataFrame:
    with suppress(ValueError):
        # Plain numbers, as pipelines write them, need no look at each cell.
        plain = [line.replace("n/a", "nan") if "/" in line else line for line in rows.values()]
        values = np.loadtxt(plain, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
        return pd.DataFrame(values, index=list(rows), copy=False)
    cells = [
        _fill(split_line(line, separator), width, number, source) for number, line in rows.items()
    ]
    decimal_commas = has_decimal_commas(
        [row for row in cells if "," in "".join(row)][:50] + cells[:5], source
    )
    columns = [_column(column, decimal_commas) for column in zip(*cells, strict=True)]
    return pd.DataFrame(dict(enumerate(columns)), index=list(rows))


def _fill(row: list[str], width: int, number: int, source: str) -> list[str]:
    if not any(row):
        return [""] * width
    if len(row) < width or any(row[width:]):
        cause = "; the file may be truncated" if len(row) < width else ""
        raise InputError(
            f"{source}: line {number} has {len(row)} cells but others have {width}{cause}"
        )
    return row[:width]


def _column(cells: Sequence[str], decimal_commas: bool) -> np.ndarray:
    written = "".join(cells)
    decimal_commas = decimal_commas and "," in written
    if not decimal_commas and "_" not in written:
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells], float)
    values = [to_value(cell, decimal_commas) for cell in cells]
    return np.array(values, object if any(isinstance(value, str) for value in values) else float)


def _without_padding(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove the nameless, empty columns that spreadsheets and trailing separators leave."""
    nameless = np.flatnonzero(frame.columns == "")
    empty = [column for column in nameless if frame.iloc[:, column].isna().all()]
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), empty)] if empty else frame
