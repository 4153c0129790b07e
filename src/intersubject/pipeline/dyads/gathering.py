"""Graphs over bands or lags as one result, and each dyad's own values as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from intersubject.arrays import Floats
from intersubject.pipeline.families import as_one_family, strongest
from intersubject.results.edges import Edges
from intersubject.thresholds.dyads import MOST_DYAD_VALUES, SEARCH_INTERVAL


class Values(NamedTuple):
    """Dyad × region × region values, the dyads' names, and further labels such as the band."""

    values: Floats
    dyads: Sequence[str]
    labels: dict[str, str]


def searched(axis: str, graphs: Mapping[Any, Edges]) -> Edges:
    """Return each edge where it is strongest, with a p-value and an interval that allow for that.

    Errors are widened until the intervals of all the graphs hold together (Šidák, 1967).
    """
    if axis == "band" and len(graphs) == 1:
        return next(iter(graphs.values()))
    edges = strongest(axis, graphs)
    found = edges.statistics
    tails = (1 - SEARCH_INTERVAL ** np.array([1 / len(graphs), 1])) / 2
    wider = np.divide(*(special.stdtrit(found.dof, tails) if found.dof else special.ndtri(tails)))
    powers = {"stderr": 1, "fisher_stderr": 1, "variance_growth": 2}
    columns = found.columns
    widened = {name: columns[name] * wider**n for name, n in powers.items() if name in columns}
    return replace(edges, statistics=replace(found, **widened))


def band_tests(graphs: Mapping[str, Edges]) -> dict[str, Edges]:
    """Return each band's graph under one error rate, if there are several."""
    return as_one_family("band", graphs) if len(graphs) > 1 else {}


def values_table(parts: Sequence[Values], edges: Edges, column: str) -> pd.DataFrame:
    """Return one row for each dyad and edge. If that is too many, the strongest edges are kept."""
    found = edges.statistics
    most = min(max(MOST_DYAD_VALUES // sum(len(part.dyads) for part in parts), 1), found.n_tests)
    chosen = np.sort(np.argsort(found.pvalue, kind="stable")[:most])
    first, second = (axis[chosen] for axis in found.index)
    names = {
        "region_a": pd.Index(edges.regions_a)[first],
        "region_b": pd.Index(edges.regions_b)[second],
    }
    tables = []
    for values, dyads, labels in parts:
        each, entries = np.divmod(np.arange(len(dyads) * most), most)
        table = {"dyad": pd.Index(dyads).take(each), **labels}
        table |= {side: own.take(entries) for side, own in names.items()}
        tables.append(pd.DataFrame(table | {column: values[:, first, second].ravel()}))
    return pd.concat(tables, ignore_index=True)
