"""Reading the studyforrest files: validated, aligned and checksummed, against bare pandas."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.speed.harness import Row, best_time, data_folder
from intersubject.study.read import read_study


def rows(quick: bool) -> Iterator[Row]:
    """Yield the comparison, if the real recordings are at hand."""
    folder = data_folder()
    if folder is None:
        return
    paths = sorted(folder.glob("studyforrest/*.csv.gz"))[: 8 if quick else None]
    repeats = 1 if quick else 5
    yield Row(
        f"Read {len(paths)} studyforrest files",
        best_time(lambda: read_study(paths), repeats=repeats),
        "a loop of pandas.read_csv",
        best_time(lambda: [pd.read_csv(path) for path in paths], repeats=repeats),
    )
