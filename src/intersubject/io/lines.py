"""The text of a file, or of a workbook's sheet."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from intersubject.errors import InputError
from intersubject.io.bids import extension
from intersubject.io.ledger import Dropped
from intersubject.wording import first_few

TEXT = (".tsv", ".csv", ".txt", ".dat", ".tab", ".1d", ".netts")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ("\t", ";", ",", "|", " ")
# Spreadsheets' error values begin with "#" too.
COMMENT = re.compile(r"\s*#(?!N/A|DIV/0|VALUE!|REF!|NUM!|NAME\?|NULL!|##+[,;\t])")

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


def read_sheets(path: Path) -> dict[str, str]:
    """Each sheet that holds anything, as tab-separated text. A text file is one nameless sheet."""
    if extension(path) in WORKBOOKS:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
        return {
            str(name): sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
            for name, sheet in sheets.items()
            if not sheet.empty
        }
    raw = _DECOMPRESS.get(path.suffix.lower(), bytes)(path.read_bytes())
    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: the file is not text; save it as CSV or TSV in UTF-8")
    return {"": text.rstrip("\x1a")}


def passed_over(source: str, lines: Sequence[int], why: str) -> tuple[Dropped, ...]:
    """The ledger's entry for lines of a file that were not used, if there are any."""
    reason = f"line{'s' * (len(lines) > 1)} {first_few(sorted(lines))}: {why}"
    return (Dropped("rows", source, reason),) if len(lines) else ()
