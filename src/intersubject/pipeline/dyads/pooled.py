"""The test of a pair, on the rows of all dyads together. It knows nothing of strangers."""

from dataclasses import replace

import numpy as np

from intersubject.errors import InputError
from intersubject.inference.dyads import across_dyads
from intersubject.pipeline.conditional import conditional_graphs
from intersubject.pipeline.design import DYADS
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.prepare import Prepared, prepare
from intersubject.results.edges import Edges
from intersubject.study.dyads import Dyads, at_lag
from intersubject.whitening.subset import pool


def pooled_edges(lag: int, dyads: Dyads, population: bool, rates: Rates) -> Edges:
    """Whiten each dyad by itself, and test their rows together."""
    each = [prepare(at_lag(study, lag), DYADS) for study in dyads.studies.values()]
    first, second = (
        np.array(sorted(set.intersection(*(set(dyad.columns[side]) for dyad in each))), int)
        for side in range(2)
    )
    if not (first.size and second.size):
        raise InputError("no region is present and varies in every dyad; leave out the worst dyads")
    parts = []
    for dyad in each:
        sides = zip(dyad.rows.data, dyad.columns, (first, second), strict=True)
        data = [values[:, np.isin(own, common)] for values, own, common in sides]
        parts.append(replace(dyad.rows, data=data))
    redundant = tuple(name for dyad in each for name in dyad.redundant)
    rare = tuple(name for dyad in each for name in dyad.rare)
    prepared = Prepared(dyads, DYADS, pool(parts), (first, second), redundant, rare)
    edges, fit = conditional_graphs(prepared, rates)
    if not population:
        return edges
    statistics = across_dyads(fit.statistics, parts, fit.screened.tested.conditioning)
    return prepared.label(statistics, replace(edges.record, population=True), rates)
