"""The tables that account for the data: what was read, kept and left out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from intersubject.report.blocks import Block, Table
from intersubject.report.dataset import folder_remover, input_paths, row_counts, row_noun
from intersubject.results.bundle import Results
from intersubject.wording import first_few

_ROW_COUNTS = {
    "recorded": "Recorded",
    "startup": "Cut from the start of runs, before the signal had settled",
    "lost": "Lost in whitening, or not used",
    "kept": "Independent, and analysed",
    "censored": "Of those recorded, missing or censored in the input of any subject",
    "spikes": "Of those recorded, with a spike that was filled in for any subject",
}


def left_out(results: Results, limit: int) -> list[tuple[str, str, str]]:
    """Return what was left out, up to `limit` of its names, and why: one entry for each reason."""
    names, without_folders = defaultdict(list), folder_remover(results)
    for item in results.summary.get("dropped") or ():
        # A file that was left out may lie in a folder that holds no input.
        name = item["name"].replace("\\", "/").rpartition("/")[2]
        names[item["what"], item["reason"]].append(name if item["what"] == "file" else item["name"])
    return [
        (
            what,
            without_folders(first_few(named, 2 if what == "file" else limit)),
            without_folders(why),
        )
        for (what, why), named in names.items()
    ]


def quality_tables(results: Results) -> Iterator[Block]:
    """Yield what became of the rows, what was left out, and the checks of each subject."""
    counts, title = row_counts(results), f"{row_noun(results).capitalize()}s"
    if counts.get("kept") and counts.get("recorded"):
        lost = counts["recorded"] - counts.get("startup", 0) - round(counts["kept"])
        counts = counts | {"lost": max(lost, 0)}
    rows = [(label, round(counts[key])) for key, label in _ROW_COUNTS.items() if counts.get(key)]
    if len(rows) > 1:
        yield from _listing(title, rows, title.lower(), "number")
    dropped = left_out(results, 40)
    yield from _listing("Left out", dropped, "what", "which", "why")
    if not dropped:
        yield "Nothing is recorded as left out."
    if "subjects" in results.tables:
        subjects = results.tables["subjects"].dropna(axis="columns", how="all")
        if "flag" in subjects:
            flagged = subjects["flag"].astype(object).fillna("").astype(bool)
            subjects = pd.concat([subjects[flagged], subjects[~flagged]])
        headings = {"censored": "censored in the input", "lag": "late by (rows)"}
        yield Table("Each subject", subjects, headings=headings, folded=True)


def provenance_tables(results: Results) -> Iterator[Table]:
    """Yield the settings that had a value, and the input files without their folders."""
    without_folders = folder_remover(results)
    settings = [
        (name, first_few(value) if isinstance(value, list | tuple) else str(value))
        for name, value in (results.summary.get("settings") or {}).items()
        if value not in (None, {}, [])
    ]
    settings = [(name, without_folders(text)[:300]) for name, text in settings]
    yield from _listing("Settings", settings, "setting", "value", folded=True)
    inputs = zip(input_paths(results), results.summary.get("inputs") or (), strict=True)
    files = [(path.name, item["sha256"][:16]) for path, item in inputs]
    yield from _listing("Input files", files, "file", "SHA-256 begins", folded=True)


def _listing(title: str, rows: list[Any], *headings: str, folded: bool = False) -> Iterator[Table]:
    if rows:
        yield Table(title, pd.DataFrame(rows, columns=headings), folded=folded)
