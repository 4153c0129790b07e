"""What the cells of a text table mean: numbers, missing values, or names."""

import re
from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.clocks import is_evenly_spaced
from intersubject.thresholds.reading import CHANCE_HEADER

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "--", "."})
_NUMBER = re.compile(
    r"[+\-−]?((\d{1,3}([.,' \xa0\u202f]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)(e[+\-−]?\d+)?|[+-]?inf", re.I
)
_GROUPING = re.compile(r"[' \xa0\u202f]")
# A comma that cannot be separating thousands.
_DECIMAL_COMMA = re.compile(r"^\D?(0?|\d{4,}),|,(?!\d{3}([.,]|$))|\.\d{3},")


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any common spelling."""
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return cell.lower() not in MISSING and not is_number(cell)


def has_decimal_commas(rows: Sequence[Sequence[str]], source: str) -> bool:
    """Whether commas in these rows' numbers mark decimals, rather than thousands."""
    numbers = [cell for row in rows for cell in row if is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    if not commas:
        return False
    if any(_DECIMAL_COMMA.search(cell) for cell in commas):
        return True
    if any("." in cell for cell in numbers):
        return False
    raise InputError(
        f"{source}: the comma in {commas[0]!r} may mark decimals or thousands; save the numbers "
        "with a decimal point and no thousands separator"
    )


def to_value(cell: str, decimal_commas: bool) -> float | str:
    """A cell's number, NaN if it is missing, or else its text."""
    if cell.lower() in MISSING:
        return np.nan
    if not is_number(cell):
        return cell
    point, thousands = ",." if decimal_commas else ".,"
    digits = _GROUPING.sub("", cell).replace("−", "-")
    if thousands in digits:
        grouped = rf"[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{point}]\d*)?"
        if not re.fullmatch(grouped, digits):
            return cell
    digits = digits.replace(thousands, "").replace(point, ".")
    return float(digits) if digits.count(".") < 2 else cell


def are_labels(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool | None:
    """Whether a line of numbers labels the lines after it, or None if that cannot be told."""
    labels = _numbers(first)
    named = np.isfinite(labels)
    if not rest or named.sum() < len(labels) / 2:
        return False
    labels = labels[named]
    body = np.array([_numbers(row)[named] for row in rest])
    if is_evenly_spaced(labels) and not is_evenly_spaced(body[0]):
        return True
    if (labels % 1).any() or (labels < 0).any() or len(set(labels)) <= len(labels) / 2:
        return False
    whole = body[np.isfinite(body)] % 1 == 0
    if all(cell.isdecimal() for cell in first[1:] if cell):
        # The first column may be an index, and "900.0" is not written as a label would be.
        cells = [cell for row in rest for cell in row[1:] if cell] or [row[0] for row in rest]
        whole = np.array([cell.isdecimal() for cell in cells])
    if whole.size and whole.mean() ** len(labels) < CHANCE_HEADER:
        # A lone 0 is also how a program that trims zeros writes a first value of 0, unless that
        # program writes all seventeen digits, as Python does.
        lone = len(first) == 1 and not _apart(labels, body)
        return None if lone and max(len(row[0]) for row in rest) < 18 else True
    # The data are whole numbers too, so only the pattern of the first line can set it apart.
    apart = _apart(labels, body)
    counting = len(labels) > 2 and (np.diff(labels) > 0).all() and (np.diff(body[0]) <= 0).any()
    consecutive = len(labels) > 2 and (np.diff(np.sort(labels)) == 1).all()
    if apart and (counting or consecutive):
        return True
    return None if apart or consecutive or (counting and len(labels) > 4) else False


def _apart(labels: Floats, body: Floats) -> bool:
    """Whether most of a line lies far outside the range of the lines after it."""
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    return bool(np.mean((labels < 2 * low - high) | (labels > 2 * high - low)) > 0.5)


def _numbers(cells: Sequence[str]) -> Floats:
    values = [to_value(cell, "," in cell and cell.rfind(",") > cell.rfind(".")) for cell in cells]
    return np.array([np.nan if isinstance(value, str) else value for value in values])
