"""Find the table in a text file: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.io.cells import (
    MISSING,
    are_labels,
    has_decimal_commas,
    is_number,
    is_text,
    to_value,
)
from intersubject.io.clocks import is_evenly_spaced
from intersubject.io.lines import COMMENT, SEPARATORS

# The layout is judged from a corner of the table, so that it costs the same for any file.
_CORNER = 24
_NUMBERS = re.compile(r"[-+\d.,;|eE\s]{8,}")


@dataclass(frozen=True, eq=False)
class Table:
    """The table in a text file.

    Attributes:
        frame: Indexed by line number. A column is of floats unless it holds some text.
        has_header: Whether the frame's columns were named in the file.
        corner: The first cells of the first rows, as they were written.
        passed_over: The lines that are neither the header nor rows, nor empty.
    """

    frame: pd.DataFrame
    has_header: bool
    corner: list[list[str]]
    passed_over: list[int]


def parse_table(text: str, source: str, header: bool | None, *, afni: bool = False) -> Table:
    """Read delimited text, passing over titles, comments, blank lines and closing notes."""
    lines = _lines(text)
    if afni:
        lines = {number: _unindented(line) for number, line in lines.items() if line.strip()}
    numbers = [number for number, line in lines.items() if not COMMENT.match(line)]
    filled = [number for number in numbers if not _is_bare(lines[number])]
    samples = [lines[number] for number in filled[len(filled) // 2 :][:3] + filled[-2:-1]]
    separator = max(SEPARATORS, key=lambda option: _fit(samples, option))
    typical = [_split(line, separator) for line in samples]
    width = Counter(map(len, typical)).most_common(1)[0][0] if typical else 0
    texts = max((sum(map(is_text, row[:_CORNER])) for row in typical), default=0)

    def split(number: int) -> list[str]:
        return _split(lines[number], separator)

    start = next((n for n in numbers if _is_data(split(n), width, texts)), None)
    if start is None:
        raise InputError(f"{source}: the file holds no rows of numbers")
    above = {number: line for number, line in lines.items() if number < start}
    if width > 1 and all(COMMENT.match(lines.get(start + step, "")) for step in (-1, 1, 3)):
        del above[start - 1]  # 3dROIstats labels each row with a comment, the first row too.
    named = _header_line(above, separator, width, source) if header is not False else None
    if named is None and all(n >= start for n in filled):
        # With no header or title above them, rows of bare separators are censored time points.
        start = numbers[0]
    body = [number for number in numbers if (number >= start if named is None else number > named)]
    if named is not None and len(body) > 1 and width > 1 and _is_units(split(body[0])):
        del body[0]
    while width > 1 and (note := _closing_note(body, split, width, texts)):
        del body[body.index(note) :]

    top = [n for n in body[: 4 * _CORNER] if not _is_bare(lines[n])]
    corner = [split(number)[:_CORNER] for number in top[: _CORNER if width < _CORNER else 8]]
    may_be_header = (
        header is not False and corner and (named is None or COMMENT.match(lines[named]))
    )
    if may_be_header and ((header and named is None) or _starts_with_labels(corner, source)):
        named, body, corner = top[0], body[body.index(top[0]) + 1 :], corner[1:]
    if not corner:
        raise InputError(f"{source}: the file has a header but no rows")
    rows = {number: lines[number] for number in body}
    unused = [n for n, line in lines.items() if n not in rows and n != named and not _is_bare(line)]
    if width == 1:
        rows = _with_empty_cells(rows, lines)
    frame = _framed(rows, None if named is None else lines[named], separator, width, source)
    return Table(frame, named is not None, corner, unused)


def _framed(
    rows: dict[int, str], header: str | None, separator: str, width: int, source: str
) -> pd.DataFrame:
    if again := [number for number, line in rows.items() if line == header]:
        raise InputError(
            f"{source}: line {again[0]} repeats the header; keep each run in its own file"
        )
    frame = _values(rows, separator, width, source)
    if header is not None:
        frame.columns = pd.Index(_names(header, separator, frame, source), dtype=object)
        return _without_padding(frame)
    first = next(line for line in rows.values() if not _is_bare(line))
    padded = width > 1 and not _split(first, separator)[-1] and frame[width - 1].isna().all()
    return frame.iloc[:, :-1] if padded else frame


def _is_bare(line: str) -> bool:
    return not line[:1].isalnum() and not line.strip('\t;,|" ')


def _closing_note(
    body: list[int], split: Callable[[int], list[str]], width: int, texts: int
) -> int | None:
    """The last line that holds anything, if it is a remark and no row."""
    last = next((number for number in reversed(body) if any(split(number))), None)
    remark = last and _is_note(row := split(last)) and not _is_data(row, width, texts)
    return last if remark else None


def _with_empty_cells(rows: dict[int, str], lines: dict[int, str]) -> dict[int, str]:
    """In a single column, an empty line is a missing value, unless the file is double-spaced."""
    numbers = [n for n in range(min(rows), max(rows) + 1) if n in rows or n not in lines]
    return {n: rows.get(n, "nan") for n in numbers} if len(numbers) < 2 * len(rows) - 1 else rows


def _lines(text: str) -> dict[int, str]:
    """The lines that hold anything, by number. A cell wrapped within quotes is on one line."""
    lines = text.splitlines()
    for index in range(len(lines) if '"' in text else 0):
        if lines[index].count('"') % 2:
            # The quotes close in the first line that has an odd number of them again.
            later = takewhile(
                lambda end: not _NUMBERS.fullmatch(lines[end]), range(index + 1, len(lines))
            )
            if end := next((end for end in later if lines[end].count('"') % 2), None):
                lines[index : end + 1] = [" ".join(lines[index : end + 1]), *[""] * (end - index)]
    return {number: line for number, line in enumerate(lines, 1) if line.strip(" ")}


def _unindented(line: str) -> str:
    """AFNI indents its header and its rows with different numbers of tabs."""
    return re.sub(r"^#\s+", "#", line.strip())


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _fit(lines: Sequence[str], separator: str) -> int:
    """How well a separator cuts lines into numbers."""
    rows = [_split(line[:400], separator)[:_CORNER] for line in lines]
    merit = sum(2 * is_number(cell) - is_text(cell) + (not cell) for row in rows for cell in row)
    return merit - 10 * sum(_is_cut_wrongly(row, separator) for row in rows)


def _is_cut_wrongly(row: list[str], separator: str) -> bool:
    """Commas and spaces also occur inside numbers, so they give way to a surer separator."""
    surer = {",": r"\d[\t;|]\s*-?\d", " ": r"\d[;|]"}.get(separator)
    return surer is not None and any(re.search(surer, cell) for cell in row)


def _is_data(row: list[str], width: int, texts: int) -> bool:
    corner = row[:_CORNER]
    numbers = [cell for cell in corner if is_number(cell)]
    fractions = sum(not cell.isdecimal() for cell in numbers)
    if len(row) < width - 1:
        return fractions > len(corner) / 2
    if not numbers:
        marked = any(cell.strip("-.").lower() in MISSING - {""} for cell in corner)
        return marked and sum(map(is_text, corner)) <= texts
    return sum(map(is_text, corner)) <= texts or fractions >= len(corner) / 2


def _is_units(row: list[str]) -> bool:
    units = sum(cell == "-" or is_text(cell) for cell in row)
    return units > len(row) / 2 and not any(map(is_number, row))


def _is_note(row: list[str]) -> bool:
    return any(map(is_text, row[:_CORNER])) and not any(map(is_number, row))


def _starts_with_labels(corner: list[list[str]], source: str) -> bool:
    first, *rest = corner
    if rest and len(first) == len(rest[0]) - 1:
        first = ["", *first]
    labels = are_labels(first, [row for row in rest if len(row) == len(first)])
    if labels is None:
        raise InputError(
            f"{source}: the first row may be region numbers or data; say which with --header or "
            "--no-header (header=True or False)"
        )
    return labels


def _uncommented(line: str, separator: str) -> list[str]:
    if not COMMENT.match(line):
        return _split(line, separator)
    cells = _split(re.sub(r"^\s*#[ ]*", "", line), separator)
    return [cell.removeprefix("#") for cell in cells]


def _header_line(above: dict[int, str], separator: str, width: int, source: str) -> int | None:
    """Which of the lines above the numbers names their columns."""
    names = {n: [c for c in _uncommented(line, separator) if c] for n, line in above.items()}
    written = [n for n in above if not COMMENT.match(above[n])]
    full = [n for n in written if len(names[n]) > width / 2]
    if not full:
        return next((n for n in reversed(above) if width - 1 <= len(names[n]) <= width > 1), None)
    fitting = [n for n in full if abs(len(_split(above[n], separator)) - width) <= 1] or full[-1:]
    distinct = [n for n in fitting if len(set(names[n])) == len(names[n])] or fitting[-1:]
    fullest = [n for n in distinct if len(names[n]) == max(len(names[m]) for m in distinct)]
    if len(fullest) > 1 and width > 1 and fullest[-1] - fullest[-2] == 1:
        raise InputError(
            f"{source}: lines {fullest[-2]} and {fullest[-1]} both look like the header; keep one"
        )
    return fullest[-1]


def _names(line: str, separator: str, frame: pd.DataFrame, source: str) -> list[str]:
    names = _uncommented(line, separator)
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
        plain = [line.replace("n/a", "nan") for line in rows.values()]
        values = np.loadtxt(plain, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
        return pd.DataFrame(values, index=list(rows), copy=False)
    cells = [_fill(_split(line, separator), width, number, source) for number, line in rows.items()]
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
