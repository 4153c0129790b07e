"""Tables as text that people, spreadsheets and statistics packages can open."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

_ROWS_AT_ONCE = 50_000
_MONTH = "jan|feb|mar|march|apr|april|may|june?|july?|aug|sept?|oct|nov|dec"
_MISREAD = re.compile(
    rf"""
    [\s=+\-@'#].*                                    # a formula, an error code or our own mark
    | na | n/a | <na> | nan | null | none | true | false | inf(inity)?
    | (?!(0|[1-9]\d{{0,14}})$) [$(.]?\d[\d.,:/%e+\-)\ ]*  # a number or date, bar plain integers
    | ({_MONTH})[\-\ ]?\d{{1,4}} | \d{{1,2}}[\-\ ]?({_MONTH})
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def write_tsv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with ten significant digits, and empty cells for missing values.

    `DataFrame.to_csv` formats numbers one call at a time, which would take most of a save.
    """
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write("\t".join(map(cell, table.columns)) + "\n")
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = table.iloc[start : start + _ROWS_AT_ONCE]
            columns = [_cells(column) for _, column in part.items()]
            file.write("\n".join(map("\t".join, zip(*columns, strict=True))) + "\n")


def _cells(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f":
        numbers = tuple(column.to_numpy(float, na_value=np.nan).tolist())
        return ("%.10g\n" * len(numbers) % numbers).replace("nan", "").splitlines()
    codes, values = pd.factorize(column)
    return np.array([*map(cell, values), ""], dtype=object)[codes].tolist()


def cell(value: object) -> str:
    """Return one value, behind an apostrophe if it is text that would be read as something else."""
    text = str(value)
    if isinstance(value, str) and _MISREAD.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'["\t\r\n]', text) else text
