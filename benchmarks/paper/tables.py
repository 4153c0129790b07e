"""Our figures beside the published ones, as Markdown."""

import re

import numpy as np

from benchmarks.paper import cells
from benchmarks.paper.cells import PUBLISHED, Cell
from benchmarks.paper.columns import RATE_PENALTIES
from benchmarks.paper.results import load, mean_and_error, measured

NAMES = {
    "strings": "STRINGS",
    "graphical-lasso": "graphical lasso",
    "pggm": "pGGM",
    "cross-likelihood": "cross likelihood",
    "chord-paper": "paper's recipe",
    "chord-lasso": "with lasso rows",
    "chord-default": "our defaults",
    "default-test": "conditional test",
}
TESTS = ("chord-paper", "chord-lasso", "chord-default", "default-test")
RANKINGS = ("strings", "graphical-lasso", "pggm", "cross-likelihood", "default-test")


def tables() -> dict[str, str]:
    """Return every table, by name."""
    selection = {
        "STRINGS": ("strings", "f"),
        "STRINGS, best λ": ("strings", "best_f"),
        "graphical lasso, λ by likelihood": ("graphical-lasso", "f_likelihood"),
        "graphical lasso, λ by residual": ("graphical-lasso", "f"),
        "conditional test": ("default-test", "f"),
    }
    lengths = {"on": ("chord-paper", "length_on"), "off": ("chord-paper", "length_off")}
    both = cells.INTERVALS_2017 + cells.CELLS_2021
    return {
        "F-score": _table(cells.CELLS_2017, selection),
        "AUC": _table(cells.CELLS_2021, _side_by_side(RANKINGS, "auc")),
        "Coverage off the support": _table(both, _side_by_side(TESTS, "cover_off")),
        "Coverage on the support": _table(both, _side_by_side(TESTS, "cover_on")),
        "Interval length": _table(cells.INTERVALS_2017, lengths),
        "False discoveries and power": _error_rates(),
        "Error rate": _rate(),
    }


def log_log_slope(penalty: str) -> tuple[float, float]:
    """Return the slope of STRINGS' log error on log n, and its standard error."""
    logs = [np.log(measured("strings", cell, penalty)) for cell in cells.GROWTH]
    repetitions = min(map(len, logs))
    sizes = np.log([cell.n for cell in cells.GROWTH])
    return mean_and_error(np.polyfit(sizes, [each[:repetitions] for each in logs], 1)[0])


def label(cell: Cell) -> str:
    """Name a cell by what sets it apart in its study."""
    return {
        "2017": f"2017, d = {cell.d}, s = {cell.parameter:g}",
        "2021": f"2021, d = {cell.d}, p = {cell.parameter:g}",
        "factor": f"eight factors, strength {cell.parameter:g}",
        "growth": f"n = {cell.n:,}",
    }[cell.study]


def _side_by_side(columns: tuple[str, ...], measure: str) -> dict[str, tuple[str, str]]:
    return {NAMES[column]: (column, measure) for column in columns}


def _table(rows: list[Cell], columns: dict[str, tuple[str, str]]) -> str:
    lines = [
        [label(cell), *(_entry(column, cell, measure) for column, measure in columns.values())]
        for cell in rows
    ]
    return markdown(["setting", *columns], lines)


def _error_rates() -> str:
    measures = {"false discovery rate": "fdr", "power": "power", "coverage on": "cover_on"}
    settings = [*cells.FACTOR, cells.INTERVALS_2017[2], cells.CELLS_2021[4]]
    lines = [
        [label(cell), NAMES[column], *(_entry(column, cell, key) for key in measures.values())]
        for cell in settings
        for column in ("chord-paper", "chord-default", "default-test")
    ]
    return markdown(["setting", "test", *measures], lines)


def _rate() -> str:
    if not all(load("strings", cell) for cell in cells.GROWTH):
        return "not run"
    errors = _table(cells.GROWTH, {name: ("strings", name) for name in RATE_PENALTIES})
    slopes = ["{:.3f} ± {:.3f}".format(*log_log_slope(name)) for name in RATE_PENALTIES]
    return f"{errors}\n| slope of log error on log n | {' | '.join(slopes)} |"


def _entry(column: str, cell: Cell, measure: str) -> str:
    values, tried = measured(column, cell, measure), len(load(column, cell))
    text = "not run" if not tried else f"all {tried} failed"
    if values:
        mean, error = mean_and_error(values)
        failed = f", {tried - len(values)} failed" if tried > len(values) else ""
        text = re.sub(r"\b0\.", ".", f"{mean:.3f} ± {error:.3f} ({len(values)}{failed})")
    published = PUBLISHED.get((column, measure, cell))
    return f"{text} **{published}**" if published else text


def markdown(header: list[str], lines: list[list[str]]) -> str:
    """Return a table."""
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))
