"""Find the table in a text file: its separator, its header and its rows."""

import bz2
import csv
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.cells import (
    are_labels,
    has_decimal_commas,
    is_evenly_spaced,
    is_number,
    is_text,
    to_value,
)

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_SEPARATORS = ("\t", ";", ",", "|", " ")
# Spreadsheets' error values begin with "#" too.
_COMMENT = re.compile(r"\s*#(?!N/A|DIV/0|VALUE!|REF!|NUM!|NAME\?|NULL!|##+[,;\t])")
# The layout is judged from a corner of the table, so that it costs the same for any file.
_CORNER = 24
_NAME_HEADERS = ("name", "label", "region", "roi", "node", "parcel")


@dataclass(frozen=True, eq=False)
class Table:
    """The table in a text file.

    Attributes:
        frame: Indexed by line number. A column is of floats unless it holds some text.
        has_header: Whether the frame's columns were named in the file.
        corner: The first cells of the first rows, as they were written.
    """

    frame: pd.DataFrame
    has_header: bool
    corner: list[list[str]]


def parse_table(path: Path, header: bool | None = None) -> Table:
    """Read a delimited file, passing over titles, comments, blank lines and closing notes."""
    lines = _lines(path)
    if extension(path) == ".1d":
        lines = {number: _unindented(line) for number, line in lines.items() if line.strip()}
    numbers = [number for number, line in lines.items() if not _COMMENT.match(line)]
    samples = [lines[number] for number in numbers[len(numbers) // 2 :][:3] + numbers[-2:-1]]
    separator = max(_SEPARATORS, key=lambda option: _fit(samples, option))
    typical = [_split(line, separator) for line in samples]

    def split(number: int) -> list[str]:
        return _split(lines[number], separator)

    width = Counter(map(len, typical)).most_common(1)[0][0] if typical else 0
    texts = max((sum(map(is_text, row[:_CORNER])) for row in typical), default=0)
    start = next((i for i, n in enumerate(numbers) if _is_data(split(n), width, texts)), None)
    if start is None:
        raise InputError(f"{path}: the file holds no rows of numbers")
    above = {number: line for number, line in lines.items() if number < numbers[start]}
    named = _header_line(above, separator, width, path) if header is not False else None
    first = numbers[start] if named is None else named + 1
    body = [number for number in numbers if number >= first]
    if named is not None and len(body) > 1 and width > 1 and _is_units(split(body[0])):
        del body[0]
    while width > 1 and _is_note(last := split(body[-1])) and not _is_data(last, width, texts):
        body.pop()

    corner = [split(number)[:_CORNER] for number in body[: _CORNER if width < _CORNER else 8]]
    if header is not False and (named is None or _COMMENT.match(lines[named])):
        labels = header if named is None and header else _starts_with_labels(corner, path)
        if labels:
            named, body, corner = body[0], body[1:], corner[1:]
    if not body:
        raise InputError(f"{path}: the file has a header but no rows")
    rows = {number: lines[number] for number in body}
    if named is not None and (again := [n for n in body if rows[n] == lines[named]]):
        raise InputError(
            f"{path}: line {again[0]} repeats the header; keep each run in its own file"
        )

    frame = _values(rows, separator, width, path)
    if named is not None:
        frame.columns = pd.Index(_names(lines[named], separator, frame, path), dtype=object)
        frame = _without_padding(frame)
    elif width > 1 and not split(body[0])[-1] and frame[width - 1].isna().all():
        frame = frame.iloc[:, :-1]
    return Table(frame, named is not None, corner)


def read_labels(path: Path) -> pd.DataFrame:
    """Read a table that is mostly text, such as a list of regions."""
    lines = [line for line in _lines(path).values() if not _COMMENT.match(line)]
    separator = next((s for s in _SEPARATORS[:-1] if all(s in line for line in lines[-3:])), "\t")
    rows = [row for line in lines if any(row := _split(line, separator))]
    width = len(rows[-1])
    rows = [row for row in rows if len(row) == width and (width < 3 or sum(map(bool, row)) > 1)]
    titled = not any(map(is_number, rows[0])) and (width > 1 or rows[0][0].lower() in _NAME_HEADERS)
    names = rows.pop(0) if titled else ["index", "name"][-width:] + list(map(str, range(2, width)))
    decimal_commas = has_decimal_commas(rows, str(path))
    columns = [_column(column, decimal_commas) for column in zip(*rows, strict=True)]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def _lines(path: Path) -> dict[int, str]:
    raw = _DECOMPRESS.get(path.suffix.lower(), bytes)(path.read_bytes())
    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: the file is not text; save it as CSV or TSV in UTF-8")
    lines = text.rstrip("\x1a").splitlines()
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
        marked = any(cell.lower() in ("nan", "n/a", "na") for cell in corner)
        return marked and sum(map(is_text, corner)) <= texts
    return sum(map(is_text, corner)) <= texts or fractions >= len(corner) / 2


def _is_units(row: list[str]) -> bool:
    return set(row) == {"-"} or (_is_note(row) and sum(map(is_text, row)) > len(row) / 2)


def _is_note(row: list[str]) -> bool:
    return any(map(is_text, row[:_CORNER])) and not any(map(is_number, row))


def _starts_with_labels(corner: list[list[str]], path: Path) -> bool:
    first, *rest = corner
    if rest and len(first) == len(rest[0]) - 1:
        first = ["", *first]
    labels = are_labels(first, [row for row in rest if len(row) == len(first)])
    if labels is None:
        raise InputError(
            f"{path}: the first row may be region numbers or data; say which with --header or "
            "--no-header (header=True or False)"
        )
    return labels


def _uncommented(line: str, separator: str) -> list[str]:
    if not _COMMENT.match(line):
        return _split(line, separator)
    cells = _split(re.sub(r"^\s*#[ ]*", "", line), separator)
    return [cell.removeprefix("#") for cell in cells]


def _header_line(above: dict[int, str], separator: str, width: int, path: Path) -> int | None:
    """Which of the lines above the numbers names their columns."""
    names = {n: [c for c in _uncommented(line, separator) if c] for n, line in above.items()}
    written = [n for n in above if not _COMMENT.match(above[n])]
    full = [n for n in written if len(names[n]) > width / 2]
    if not full:
        return next((n for n in reversed(above) if width - 1 <= len(names[n]) <= width > 1), None)
    fitting = [n for n in full if abs(len(_split(above[n], separator)) - width) <= 1] or full[-1:]
    distinct = [n for n in fitting if len(set(names[n])) == len(names[n])] or fitting[-1:]
    fullest = [n for n in distinct if len(names[n]) == max(len(names[m]) for m in distinct)]
    if len(fullest) > 1 and width > 1 and fullest[-1] - fullest[-2] == 1:
        raise InputError(
            f"{path}: lines {fullest[-2]} and {fullest[-1]} both look like the header; keep one"
        )
    return fullest[-1]


def _names(line: str, separator: str, frame: pd.DataFrame, path: Path) -> list[str]:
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
            f"{path}: the header has {len(names)} names but the rows have {width} cells"
        )
    # A header saved with the numbers, as by `numpy.savetxt`, spells region 1 as 1.000e+00.
    return [
        f"{float(name):.12g}" if re.fullmatch(r"\d+\.0+|\d(\.\d+)?[eE]\+\d+", name) else name
        for name in names
    ]


def _values(rows: dict[int, str], separator: str, width: int, path: Path) -> pd.DataFrame:
    with suppress(ValueError):
        # Plain numbers, as pipelines write them, need no look at each cell.
        plain = [line.replace("n/a", "nan") for line in rows.values()]
        values = np.loadtxt(plain, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
        return pd.DataFrame(values, index=list(rows), copy=False)
    cells = [_fill(_split(line, separator), width, number, path) for number, line in rows.items()]
    decimal_commas = has_decimal_commas(
        [row for row in cells if "," in "".join(row)][:50] + cells[:5], str(path)
    )
    columns = [_column(column, decimal_commas) for column in zip(*cells, strict=True)]
    return pd.DataFrame(dict(enumerate(columns)), index=list(rows))


def _fill(row: list[str], width: int, number: int, path: Path) -> list[str]:
    if not any(row):
        return [""] * width
    if len(row) < width or any(row[width:]):
        cause = "; the file may be truncated" if len(row) < width else ""
        raise InputError(
            f"{path}: line {number} has {len(row)} cells but others have {width}{cause}"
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
