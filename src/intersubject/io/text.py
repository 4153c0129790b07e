"""Find the table in a text file: its separator, its header and its rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from intersubject.errors import InputError
from intersubject.io.cells import (
    MISSING,
    are_labels,
    is_number,
    is_text,
)
from intersubject.io.grid import as_frame, is_bare, split_line, uncommented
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
    filled = [number for number in numbers if not is_bare(lines[number])]
    samples = [lines[number] for number in filled[len(filled) // 2 :][:3] + filled[-2:-1]]
    separator = _separator(samples)
    typical = [split_line(line, separator) for line in samples]
    width = Counter(map(len, typical)).most_common(1)[0][0] if typical else 0
    texts = max((sum(map(is_text, row[:_CORNER])) for row in typical), default=0)

    def split(number: int) -> list[str]:
        return split_line(lines[number], separator)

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

    top = [n for n in body[: 4 * _CORNER] if not is_bare(lines[n])]
    starts = [lines[n][: 100 * _CORNER] for n in top[: _CORNER if width < _CORNER else 8]]
    corner = [split_line(line, separator)[:_CORNER] for line in starts]
    may_be_header = (
        header is not False and corner and (named is None or COMMENT.match(lines[named]))
    )
    if may_be_header and ((header and named is None) or _starts_with_labels(corner, source)):
        named, body, corner = top[0], body[body.index(top[0]) + 1 :], corner[1:]
    if not corner:
        raise InputError(f"{source}: the file has a header but no rows")
    rows = {number: lines[number] for number in body}
    unused = [n for n, line in lines.items() if n not in rows and n != named and not is_bare(line)]
    if width == 1:
        rows = _with_empty_cells(rows, lines)
    frame = as_frame(rows, None if named is None else lines[named], separator, width, source)
    return Table(frame, named is not None, corner, unused)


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
    lines = text.splitlines() if "\r" in text else text.split("\n")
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


def _separator(samples: Sequence[str]) -> str:
    present = [one for one in SEPARATORS if one == "\t" or any(one in line for line in samples)]
    # Between tabs, a space is part of its cell, as in "3 mV", unless it stands between numbers.
    cells = [cell.split() for line in samples if "\t" in line for cell in line[:400].split("\t")]
    if cells and not any(sum(map(is_number, words)) > 1 for words in cells):
        present = [one for one in present if one != " "]
    return max(present, key=lambda option: _fit(samples, option))


def _fit(lines: Sequence[str], separator: str) -> int:
    """How well a separator cuts lines into numbers."""
    rows = [split_line(line[:400], separator)[:_CORNER] for line in lines]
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


def _header_line(above: dict[int, str], separator: str, width: int, source: str) -> int | None:
    """Which of the lines above the numbers names their columns."""
    names = {n: [c for c in uncommented(line, separator) if c] for n, line in above.items()}
    written = [n for n in above if not COMMENT.match(above[n])]
    full = [n for n in written if len(names[n]) > width / 2]
    if not full:
        return next((n for n in reversed(above) if width - 1 <= len(names[n]) <= width > 1), None)
    fitting = [n for n in full if abs(len(split_line(above[n], separator)) - width) <= 1] or full[
        -1:
    ]
    distinct = [n for n in fitting if len(set(names[n])) == len(names[n])] or fitting[-1:]
    fullest = [n for n in distinct if len(names[n]) == max(len(names[m]) for m in distinct)]
    if len(fullest) > 1 and width > 1 and fullest[-1] - fullest[-2] == 1:
        raise InputError(
            f"{source}: lines {fullest[-2]} and {fullest[-1]} both look like the header; keep one"
        )
    return fullest[-1]
