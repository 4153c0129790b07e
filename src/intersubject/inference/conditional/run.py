"""The conditional test from start to finish."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.kinds import edge_kinds
from intersubject.inference.conditional.pairs import Listed
from intersubject.inference.conditional.screen import Budget, Screened, screen
from intersubject.inference.conditional.tested import EdgeTests, Model
from intersubject.inference.multiplicity import two_sided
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
        return cls({"mode": screened.mode, **sizes}, screened.widening, screened.tested.dof)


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
    budget: Budget = DEFAULT_BUDGET,
    linked: Indices | None = None,
) -> ConditionalFit:
    """Test every edge of a pair, or of a group.

    Args:
        build: Makes the design's model.
        rows: The subjects' independent rows.
        fdr: The rate at which discoveries must come out exactly, and edges are classed.
        budget: Limits on the conditioning set.
        linked: Nodes known to be active, most important first, to condition on if there is room.
    """
    with blas_threads_for(max(subject.shape[1] for subject in rows.data)):
        model = build(rows)
        screened = screen(model, budget, linked)
        tested = screened.tested
        kinds = {"kind": edge_kinds(model, tested, fdr)} if isinstance(model, GroupModel) else {}
    found = tested.columns
    columns = {
        "estimate": found.estimate,
        "stderr": np.sqrt(found.null_error**2 + found.growth * found.estimate**2),
        "variance_growth": found.growth,
        "zscore": found.zscore,
        "pvalue": two_sided(found.zscore),
        "effect": found.partial,
        "fisher_stderr": found.fisher_error,
        **kinds,
    }
    statistics = as_statistics(model, tested, columns)
    if (cutoff := storage_cutoff(model.n_tests)) is not None:
        keep = _stored(statistics.pvalue, model.n_tests, cutoff, tested.listed_below, fdr)
        statistics = statistics.take(np.flatnonzero(keep))
        statistics = replace(statistics, n_tests=model.n_tests, cutoff=cutoff)
    return ConditionalFit(statistics, Facts.of(screened), model, screened)


def as_statistics(model: Model, tested: EdgeTests, columns: dict[str, np.ndarray]) -> Statistics:
    """Return columns that run along `tested`, with nodes counted within each side."""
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


def _stored(pvalues: Floats, n_tests: int, cutoff: float, listed_below: float, fdr: float) -> Flags:
    """Return which tests to store, if those are enough to find every discovery."""
    keep = pvalues < cutoff
    # Benjamini–Hochberg can reach the cut-off only if far more tests are under it than by chance.
    if listed_below < cutoff or fdr * keep.sum() > CUTOFF_MARGIN * cutoff * n_tests:
        raise NoValidTestError(
            f"too many of the {n_tests:,} pairs of regions are linked to list them at a false "
            f"discovery rate of {fdr:g}; lower the rate, or use a coarser atlas or a smaller mask"
        )
    return keep
