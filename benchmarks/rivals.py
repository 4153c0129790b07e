"""Compare STRINGS with its rivals on real recordings, where no truth is known.

Subjects are averaged into two groups. The first score counts, of a method's 100 strongest edges,
those that join a region to itself. That favours anything diagonal, so the second counts, of its 100
strongest edges between different regions, those that it finds again, with the same sign, among its
100 strongest in other subjects who watched other material.

Set INTERSUBJECT_TEST_DATA to the folder of recordings.
"""

import argparse
from collections.abc import Callable
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.paper.tables import markdown
from benchmarks.speed.harness import data_folder
from intersubject.arrays import Floats, Indices
from intersubject.errors import ConvergenceError, InputError
from intersubject.inference.rivals.methods import PENALISED, UNPENALISED

TOP = 100
Pair = tuple[Floats, Floats]


def song(folder: Path) -> tuple[Pair, Pair, Pair]:
    """Return everyone on episode 1; half of them on it; and the other people on episode 2."""
    first, second = (np.load(folder / "song" / f"sitcomep{episode}.npz") for episode in (1, 2))
    series, half = first["timeseries"].astype(float), len(first["subjects"]) // 2
    others = second["timeseries"][~np.isin(second["subjects"], first["subjects"][:half])]
    return _group_means(series), _group_means(series[:half]), _group_means(others.astype(float))


def studyforrest(folder: Path) -> tuple[Pair, Pair, Pair]:
    """Return everyone on all runs; half of them on the first two; and the others on the rest."""
    runs: dict[str, list[pd.DataFrame]] = {}
    for path in sorted((folder / "studyforrest").glob("sub-*_bold.csv.gz")):
        runs.setdefault(path.name.partition("_")[0], []).append(pd.read_csv(path))
    tables = [pd.concat(each, join="inner") for each in runs.values()]
    common = reduce(pd.Index.intersection, (table.dropna(axis=1).columns for table in tables))
    series = np.array([table[common] for table in tables])
    half, cut = (len(series) + 1) // 2, sum(map(len, next(iter(runs.values()))[:2]))
    return (
        _group_means(series),
        _group_means(series[:half, :cut]),
        _group_means(series[half:, cut:]),
    )


def same_region(method: str, pair: Pair) -> int:
    """Count the edges from a region to itself among the strongest."""
    block = _estimate(method, pair, np.ravel)
    rows, columns = np.unravel_index(_strongest(block.ravel()), block.shape)
    return int(np.sum(rows == columns))


def recurring(method: str, pair: Pair, other: Pair) -> int:
    """Count the strongest edges between different regions that are also strongest in `other`."""
    first, second = (_between(_estimate(method, each, _between)) for each in (pair, other))
    common = np.intersect1d(_strongest(first), _strongest(second))
    return int(np.sum(first[common] * second[common] > 0))


def main() -> None:
    methods = [*PENALISED, *UNPENALISED]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rivals", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    options, folder = parser.parse_args(), data_folder()
    if folder is None:
        parser.error("INTERSUBJECT_TEST_DATA is not set")

    studies = {"sitcom": song(folder), "film": studyforrest(folder)}
    header = [f"{name}, {score}" for name in studies for score in ("same region", "recurring")]
    lines = []
    for method in options.only:
        line = [method]
        for whole, half, other in studies.values():
            line += [_count(same_region, method, whole), _count(recurring, method, half, other)]
        lines.append(line)
    print(markdown(["method", *header], lines))


def _count(score: Callable[..., int], *arguments: object) -> str:
    try:
        return str(score(*arguments))
    except (ConvergenceError, InputError) as error:
        return f"failed: {error}"


def _group_means(subjects: Floats) -> Pair:
    half = len(subjects) // 2
    x, y = (stats.zscore(np.mean(group, axis=0)) for group in (subjects[:half], subjects[half:]))
    return x, y


def _estimate(method: str, pair: Pair, candidates: Callable[[Floats], Floats]) -> Floats:
    """Lower the penalty until there are half as many `candidates` again as will be ranked."""
    if method in UNPENALISED:
        return UNPENALISED[method](*pair)
    for block in PENALISED[method](*pair, 0.7 ** np.arange(1, 12)):
        if np.count_nonzero(candidates(block)) >= 1.5 * TOP:
            return block
    raise ConvergenceError("too few edges at the smallest penalty")


def _between(block: Floats) -> Floats:
    """The groups are interchangeable, so (j, k) and (k, j) are one edge."""
    return (block + block.T)[np.triu_indices(len(block), 1)]


def _strongest(edges: Floats) -> Indices:
    return np.argsort(-np.abs(edges))[:TOP]


if __name__ == "__main__":
    main()
