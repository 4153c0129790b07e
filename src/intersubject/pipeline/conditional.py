"""The default tests of prepared rows, with their records."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.run import ConditionalFit, conditional_test, coupling_test
from intersubject.inference.population import share_surviving
from intersubject.inference.statistics import Statistics
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.prepare import Prepared
from intersubject.pipeline.usable import present_regions
from intersubject.results.edges import Edges
from intersubject.results.records.coupling import Coupling
from intersubject.study.study import Study


class Graphs(NamedTuple):
    """Named edges, and the fit that gave them."""

    edges: Edges
    fit: ConditionalFit


def conditional_graphs(
    prepared: Prepared, rates: Rates, linked: Indices | None = None, *, population: bool = False
) -> Graphs:
    """Test every edge, conditioning also on the `linked` nodes as far as the rows allow."""
    fit = conditional_test(
        prepared.design.model, prepared.rows, rates.fdr, population=population, linked=linked
    )
    sides = np.split(fit.screened.tested.collinear, [len(prepared.columns[0])])
    collinear = prepared.names(0, np.flatnonzero(sides[0]))
    collinear += prepared.names(-1, np.flatnonzero(sides[1]))
    facts: dict[str, Any] = (
        prepared.facts(collinear) | asdict(fit.facts) | {"population": population}
    )
    return Graphs(prepared.label(fit.statistics, prepared.design.record(**facts), rates), fit)


def coupling_graph(prepared: Prepared, graphs: Graphs) -> Edges | None:
    """Test the coupling of every two regions under the edges' conditioning set, in a group."""
    record = graphs.edges.record
    if (tests := coupling_test(graphs.fit, graphs.edges.fdr, record.population)) is None:
        return None
    statistics, referenced = tests
    facts: dict[str, Any] = prepared.facts(record.collinear) | {"population": record.population}
    rates = Rates(graphs.edges.fdr, graphs.edges.fwer)
    weighted = bool(np.ptp(np.asarray(statistics.fdr_weights)))
    coupling = Coupling(**facts, referenced=referenced, weighted_fdr=weighted)
    return described(prepared, between_regions(prepared.label(statistics, coupling, rates)))


def between_regions(coupling: Edges) -> Edges:
    """Leave out the empty entries of regions with themselves."""
    first, second = coupling.statistics.index
    return replace(coupling, statistics=coupling.statistics.take(np.flatnonzero(first != second)))


def classed(edges: Edges, coupling: Edges | None) -> Edges:
    """Give a group's edges their `kind`: `stimulus` if their regions are coupled."""
    if not edges.symmetric:
        return edges
    first, second = edges.statistics.index
    kinds = np.where(first == second, "same-region", "intrinsic")
    if coupling is not None:
        width, (coupled, _) = len(edges.regions_a), coupling.significant_entries()
        kinds[np.isin(first * width + second, coupled[0] * width + coupled[1])] = "stimulus"
    return _with_columns(edges, kind=kinds)


def described(prepared: Prepared, edges: Edges) -> Edges:
    """Add to a group's tests the distance between their regions, and how stable findings are."""
    if not edges.symmetric:
        return edges
    tests, info, columns = edges.statistics, prepared.study.region_info, {}
    if info is not None and {"x", "y", "z"} <= set(info):
        places = info.reindex(list(edges.regions_a))[["x", "y", "z"]].to_numpy(
            float, na_value=np.nan
        )
        columns["distance"] = np.linalg.norm(
            places[tests.index[0]] - places[tests.index[1]], axis=1
        )
    if tests.subject_values is not None:
        columns["leave_one_out"] = share_surviving(tests, edges.thresholds)
    return _own_values_only(prepared, _with_columns(edges, **columns))


def _own_values_only(prepared: Prepared, edges: Edges) -> Edges:
    """Blank the values of subjects who lack a region, for whom the others' stood in."""
    tests = edges.statistics
    if tests.subject_values is None or not isinstance(prepared.study, Study):
        return edges
    if (present := np.array(present_regions(prepared.study)).T).all():
        return edges
    values = np.where(
        present[tests.index[0]] & present[tests.index[1]], tests.subject_values, np.nan
    )
    return replace(edges, statistics=replace(tests, subject_values=values))


def _with_columns(edges: Edges, **columns: Floats) -> Edges:
    tests: Statistics = edges.statistics
    return replace(edges, statistics=replace(tests, extra=tests.extra | columns))
