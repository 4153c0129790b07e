"""Tables as the page holds them: columns of text, each distinct value stored once."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from intersubject.report.blocks import Table
from intersubject.results.record import Record
from intersubject.results.tsv import cell as spreadsheet_cell
from intersubject.thresholds.report import SMALLEST_SHOWN_P

MOST_ROWS = 2000
PRINTED_ROWS = 20
_HALF_LINE, _WRAPPED = 72, 30
_HEADINGS = {
    "region_a": "region A",
    "region_b": "region B",
    "network_a": "network A",
    "network_b": "network B",
    "scene_a": "scene A",
    "scene_b": "scene B",
    "kind": "class",
    "distance": "distance (mm)",
    "leave_one_out": "stability",
    "leave_one_out_isc": "leave-one-out ISC",
    "ci_low": "95% low",
    "ci_high": "95% high",
    "p_fwer": "family-wise p",
    "n_significant": "number significant",
    "n_possible": "possible",
    "max_z": "largest |z|",
}


@dataclass(frozen=True)
class Grid:
    """A table that is ready for the template and its script.

    Attributes:
        columns: For each, its `heading`, whether it is `numeric`, its distinct `texts`, each row's
            place among them (`codes`), and what to put in a file for a text that a spreadsheet
            would misread (`escaped`).
        faded: For each row, 1 if it is not significant.
        left_out: How many more rows the table has.
    """

    columns: list[dict[str, Any]]
    faded: list[int]
    left_out: int

    @property
    def wide(self) -> bool:
        """Whether the table needs more than half of the page, once long cells are wrapped."""
        if any(len(text) > 2 * _HALF_LINE for column in self.columns for text in column["texts"]):
            return True
        words = ([*column["heading"].split(), *column["texts"], ""] for column in self.columns)
        return sum(min(max(map(len, texts)), _WRAPPED) + 2 for texts in words) > _HALF_LINE

    @property
    def first_rows(self) -> list[list[str]]:
        """The rows that show where scripts do not run."""
        rows = range(min(len(self.faded), PRINTED_ROWS))
        return [[column["texts"][column["codes"][row]] for column in self.columns] for row in rows]


def grid_of(table: Table, smallest_p: float, limit: int = MOST_ROWS) -> Grid:
    """Return the first rows of a table as text. P-values under `smallest_p` become a bound."""
    frame = table.frame.head(limit)
    columns = [
        _column(table.headings.get(name) or heading(name), values, smallest_p)
        for name, values in frame.items()
    ]
    passes = frame["significant"].eq(True) if "significant" in frame else np.ones(len(frame), bool)
    return Grid(columns, np.where(passes, 0, 1).tolist(), len(table.frame) - len(frame))


def heading(column: str) -> str:
    """Return what the page calls a column."""
    return _HEADINGS.get(column, str(column).replace("_", " "))


def smallest_p(record: Record) -> float:
    """Return the p-value under which a test's error rate is not known."""
    if not record.resampled:
        return SMALLEST_SHOWN_P
    draws = getattr(record, "n_resamples", None) or getattr(record, "n_permutations", 1000)
    return max(1 / draws, SMALLEST_SHOWN_P)


def as_text(value: Any) -> str:
    """Return a cell's text, with numbers to about three digits."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() or abs(value) >= 100:
        return f"{value:z.0f}"
    if abs(value) > 0.1 and abs(value - round(value, 1)) < 1e-9:
        return f"{value:.1f}"
    if abs(value) < 0.001:
        return f"{value:.1e}".replace("e-0", "e-")
    return f"{value:.{2 if abs(value) >= 10 else 3}f}"


def p_text(value: float, smallest: float) -> str:
    """Return a p-value, or a bound on it."""
    return f"< {smallest:.2g}".replace("e-0", "e-") if value < smallest else as_text(value)


def _column(title: str, values: pd.Series, smallest: float) -> dict[str, Any]:
    name, numeric = str(values.name), values.dtype.kind in "fiu"
    is_p = numeric and (name in ("p", "q", "p_fwer") or name.endswith(("_p", "_q")))
    write = partial(p_text, smallest=smallest) if is_p else as_text
    rows, distinct = pd.factorize(values)
    # A missing value has the code -1, and so takes the empty text at the end.
    codes, texts = pd.factorize(np.array([*map(write, distinct.tolist()), ""], object)[rows])
    escaped = {} if numeric else dict(enumerate(map(spreadsheet_cell, texts)))
    return {
        "heading": title,
        "numeric": numeric,
        "texts": texts.tolist(),
        "codes": codes.tolist(),
        "escaped": {code: cell for code, cell in escaped.items() if cell != texts[code]}
        | {"heading": spreadsheet_cell(title)},
    }
