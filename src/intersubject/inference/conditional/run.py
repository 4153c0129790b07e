"""The conditional test from start to finish."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from intersubject.arrays import Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.common_signal import CommonSignal
from intersubject.inference.conditional.coupling import (
    coupling_tests,
    fit_coupling,
    with_fdr_weights,
)
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.influence import coupling_influences, edge_influences
from intersubject.inference.conditional.pairs import Listed
from intersubject.inference.conditional.screen import Budget, Screened, screen
from intersubject.inference.conditional.tested import EdgeTests, Model
from intersubject.inference.multiplicity import two_sided
from intersubject.inference.population import with_influences
from intersubject.inference.statistics import Statistics, storage_cutoff
from intersubject.parallel import blas_threads_for
from intersubject.solver.path import solve
from intersubject.thresholds.conditional import CUTOFF_MARGIN
from intersubject.whitening.table import Rows

DEFAULT_BUDGET = Budget()


@dataclass(frozen=True)
class Facts:
    """How the tests were reached, in the fields of their record."""

    conditioning: dict[str, Any]
    widening: float
    dof: float

    @classmethod
    def of(cls, screened: Screened) -> Self:
        """Describe the outcome of a screen."""
        conditioning = screened.tested.conditioning
        regions = int(conditioning.active.sum())
        sizes = {"regions": regions, "components": max(conditioning.size - regions, 0)}
        mode = "full" if conditioning.active.all() else screened.mode
        return cls({"mode": mode, **sizes}, screened.widening, screened.tested.dof)


class ConditionalFit(NamedTuple):
    """The tests, and what is needed to look further into them."""

    statistics: Statistics
    facts: Facts
    model: Model
    screened: Screened


def conditional_test(
    build: Callable[[Rows], Model],
    rows: Rows,
    fdr: float,
    *,
    population: bool = False,
    budget: Budget = DEFAULT_BUDGET,
    linked: Indices | None = None,
) -> ConditionalFit:
    """Test every edge of a pair, or of a group.

    Args:
        build: Makes the design's model.
        rows: The subjects' independent rows.
        fdr: The rate at which discoveries must come out exactly.
        population: Whether a group's tests generalise over people as well as over time.
        budget: Limits on the conditioning set.
        linked: Nodes known to be active, most important first, to condition on if there is room.
    """
    with blas_threads_for(max(subject.shape[1] for subject in rows.data)):
        model = build(rows)
        screened = screen(model, budget, linked)
        tested = screened.tested
        edges = as_statistics(model, tested)
        if isinstance(model, GroupModel):
            edges = with_influences(
                edges, edge_influences(model, tested.conditioning), rows.order, population
            )
    edges = _stored(edges, model.n_tests, tested.listed_below, fdr)
    return ConditionalFit(edges, Facts.of(screened), model, screened)


def coupling_test(
    edges: ConditionalFit, fdr: float, population: bool
) -> tuple[Statistics, bool] | None:
    """Test a group's couplings. Also returns whether a common signal had been removed."""
    model = edges.model
    if not isinstance(model, GroupModel) or model.sides[0].width < 2:
        return None
    with blas_threads_for(model.sides[0].width):
        common = CommonSignal.of(model.moments)
        fit = fit_coupling(model, edges.screened.tested.conditioning, common)
        tests = coupling_tests(fit.estimate, fit.variance, fit)
        tests = with_influences(
            tests, coupling_influences(model.rows, fit), model.rows.order, population
        )
    tests = _stored(with_fdr_weights(tests, fit), tests.n_tests, 1.0, fdr)
    return tests, common.found


def as_statistics(model: Model, tested: EdgeTests) -> Statistics:
    """Return the tests of edges, with nodes counted within each side."""
    found = tested.columns
    columns = {
        "effect": found.partial,
        "estimate": found.estimate,
        "stderr": np.sqrt(found.null_error**2 + found.growth * found.estimate**2),
        "zscore": found.zscore,
        "pvalue": two_sided(found.zscore),
        "variance_growth": found.growth,
        "fisher_stderr": found.fisher_error,
    }
    shape, symmetric = (model.sides[0].width, model.sides[-1].width), len(model.sides) == 1
    index = tested.first, tested.second - (0 if symmetric else shape[0])
    return Statistics.of(shape, index, columns, symmetric=symmetric, dof=tested.dof)


def strings_graph(fit: ConditionalFit) -> tuple[float | None, sparse.coo_array]:
    """Return the penalty at which the screen stopped, and the STRINGS cross block there."""
    shape = fit.statistics.shape
    if fit.screened.strings is None:
        return None, sparse.coo_array(shape)
    source, nodes, rough = fit.screened.strings
    width = np.count_nonzero(source.groups == 0)
    cross = solve(source, rough.alpha, start=rough).theta[:width, width:].tocoo()
    offset = 0 if fit.statistics.symmetric else shape[0]
    index = nodes[cross.row], nodes[width + cross.col] - offset
    return float(rough.alpha), sparse.coo_array((cross.data, index), shape=shape)


def linked_nodes(statistics: Statistics, n_edges: int) -> Indices:
    """Return the nodes of the strongest edges, strongest first."""
    first, second = statistics.index
    offset = 0 if statistics.symmetric else statistics.shape[0]
    strongest = np.argsort(statistics.pvalue, kind="stable")[:n_edges]
    return Listed(first, second + offset).nodes(strongest)


def _stored(tests: Statistics, n_tests: int, listed_below: float, fdr: float) -> Statistics:
    """Return the tests that there is room for, if those are enough to find every discovery."""
    if (cutoff := storage_cutoff(n_tests)) is None:
        return tests
    keep = tests.pvalue < cutoff * (1 if tests.fdr_weights is None else tests.fdr_weights.clip(1))
    # Benjamini–Hochberg can reach the cut-off only if far more tests are under it than by chance.
    if listed_below < cutoff or fdr * keep.sum() > CUTOFF_MARGIN * cutoff * n_tests:
        raise NoValidTestError(
            f"too many of the {n_tests:,} pairs of regions are linked to list them at a false "
            f"discovery rate of {fdr:g}; lower the rate, or use a coarser atlas or a smaller mask"
        )
    return replace(tests.take(np.flatnonzero(keep)), n_tests=n_tests, cutoff=cutoff)
