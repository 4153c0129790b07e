"""Run repetitions, and keep each column's scores for each cell in a file of its own."""

import json
from pathlib import Path

import numpy as np

from benchmarks.paper.cells import Cell
from benchmarks.paper.columns import COLUMNS, Scores
from intersubject.arrays import Floats
from intersubject.errors import ConvergenceError, NoValidTestError

OUTPUT = Path(__file__).parent / "output"


def load(column: str, cell: Cell) -> list[Scores]:
    """Return the scores of each repetition run so far."""
    path = _path(column, cell)
    return json.loads(path.read_text()) if path.exists() else []


def measured(column: str, cell: Cell, measure: str) -> list:
    """Return one measure from each repetition that did not fail."""
    return [scores[measure] for scores in load(column, cell) if measure in scores]


def run(column: str, cell: Cell, repetitions: int, *, afresh: bool) -> None:
    """Bring a cell up to `repetitions`. A method's failure is recorded, not raised."""
    score, _ = COLUMNS[column]
    done = [] if afresh else load(column, cell)
    for repetition in range(len(done), repetitions):
        try:
            done.append(score(cell.draw(repetition)))
        except (ConvergenceError, NoValidTestError) as error:
            done.append({"failure": str(error)})
    path = _path(column, cell)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(done))


def mean_and_error(values: list | Floats) -> tuple[float, float]:
    """Return a mean over repetitions and its standard error."""
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return float(np.mean(values)), float(error)


def _path(column: str, cell: Cell) -> Path:
    return OUTPUT / column / f"{cell.name}.json"
