"""The default test of prepared rows, with its record."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Indices
from intersubject.inference.conditional.run import ConditionalFit, conditional_test
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.prepare import Prepared
from intersubject.results.edges import Edges


class Graphs(NamedTuple):
    """Named edges, and the fit that gave them."""

    edges: Edges
    fit: ConditionalFit


def conditional_graphs(prepared: Prepared, rates: Rates, linked: Indices | None = None) -> Graphs:
    """Test every edge, conditioning also on the `linked` nodes as far as the rows allow."""
    fit = conditional_test(prepared.design.model, prepared.rows, rates.fdr, linked=linked)
    sides = np.split(fit.screened.tested.collinear, [len(prepared.columns[0])])
    collinear = prepared.names(0, np.flatnonzero(sides[0]))
    collinear += prepared.names(-1, np.flatnonzero(sides[1]))
    record = prepared.design.record(**prepared.facts(collinear), **asdict(fit.facts))
    return Graphs(prepared.label(fit.statistics, record, rates), fit)
