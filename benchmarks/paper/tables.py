"""Our figures beside the published ones, as Markdown."""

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

# A method's column, then the measures that one entry shows.
Entry = tuple[str, ...]


def tables() -> dict[str, str]:
    """Return every table, by name."""
    selection = {
        "`StringsCV`": ("strings-cv", "f"),
        "paper's rule": ("strings", "f"),
        "best λ": ("strings", "best_f"),
        "graphical lasso, by likelihood": ("graphical-lasso", "f_likelihood"),
        "by residual": ("graphical-lasso", "f"),
        "conditional test": ("default-test", "f"),
    }
    lengths = {"on / off": ("chord-paper", "length_on", "length_off")}
    both = cells.INTERVALS_2017 + cells.CELLS_2021
    settings = [*cells.FACTOR, cells.INTERVALS_2017[2], cells.CELLS_2021[4]]
    tests = ("chord-paper", "chord-default", "default-test")
    return {
        "F-score": _table(cells.CELLS_2017, selection, digits=2, with_mean=True),
        "AUC": _table(cells.CELLS_2021, _side_by_side(RANKINGS, "auc"), digits=3),
        "Coverage": _table(both, _side_by_side(TESTS, "cover_on", "cover_off"), digits=2),
        "Interval length": _table(cells.INTERVALS_2017, lengths, digits=2),
        "False discoveries and power": _table(settings, _side_by_side(tests, "fdr", "power"), 2),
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
        "2017": f"d={cell.d}, s={cell.parameter:g}",
        "2021": f"d={cell.d}, p={cell.parameter:g}",
        "factor": f"factors, {cell.parameter:g}",
    }[cell.study]


def _side_by_side(columns: tuple[str, ...], *measures: str) -> dict[str, Entry]:
    return {NAMES[column]: (column, *measures) for column in columns}


def _table(
    rows: list[Cell], columns: dict[str, Entry], digits: int, with_mean: bool = False
) -> str:
    entries = list(columns.values())
    lines = [[label(cell), *(_entry([cell], entry, digits) for entry in entries)] for cell in rows]
    if with_mean:
        lines.append(["mean", *(_entry(rows, entry, digits) for entry in entries)])
    samples = [
        values
        for cell in rows
        for column, *measures in entries
        for measure in measures
        if len(values := measured(column, cell, measure)) > 1
    ]
    text = markdown(["setting", *columns], lines)
    if not samples:
        return text
    errors = [mean_and_error(values)[1] for values in samples]
    median, largest = (_number(error, 3) for error in np.quantile(errors, [0.5, 1]))
    return (
        f"{text}\n\nAt least {min(map(len, samples))} repetitions a cell."
        f" Standard errors: median {median}, largest {largest}."
    )


def _rate() -> str:
    if not all(load("strings", cell) for cell in cells.GROWTH):
        return "not run"
    slopes = ["{:.3f} ± {:.3f}".format(*log_log_slope(name)) for name in RATE_PENALTIES]
    return markdown(["penalty", *RATE_PENALTIES], [["slope", *slopes]])


def _entry(rows: list[Cell], entry: Entry, digits: int) -> str:
    """Return our mean of each measure over these cells, then the paper's in bold."""
    column, *measures = entry
    samples = [[measured(column, cell, measure) for cell in rows] for measure in measures]
    failed = sum(len(load(column, cell)) for cell in rows) - sum(map(len, samples[0]))
    text = "not run"
    if all(samples[0]):
        text = "/".join(_number(np.mean(list(map(np.mean, each))), digits) for each in samples)
    if failed:
        text += f" ({failed} failed)"
    printed = [[PUBLISHED.get((column, measure, cell)) for cell in rows] for measure in measures]
    known = [_number(np.mean(each), digits) for each in printed if all(each)]
    return f"{text} **{'/'.join(known)}**" if known else text


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}".removeprefix("0")


def markdown(header: list[str], lines: list[list[str]]) -> str:
    """Return a table."""
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))
