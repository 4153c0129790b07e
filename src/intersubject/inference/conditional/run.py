"""The conditional test from start to finish."""

from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.kinds import edge_kinds
from intersubject.inference.conditional.pair import PairModel
from intersubject.inference.conditional.pairs import Listed
from intersubject.inference.conditional.screen import Budget, Screened, screen
from intersubject.inference.multiplicity import two_sided
from intersubject.inference.statistics import Statistics, storage_cutoff
from intersubject.parallel import blas_threads_for
from intersubject.whitening.table import Rows

DEFAULT_BUDGET = Budget()


class Conditional(NamedTuple):
    """The tests, and what is needed to look further into them."""

    statistics: Statistics
    model: PairModel | GroupModel
    screened: Screened


def conditional_test(
    rows: Rows,
    *,
    group: bool,
    fdr: float,
    budget: Budget = DEFAULT_BUDGET,
    linked: Indices | None = None,
) -> Conditional:
    """Test every edge of a pair, or of a group.

    Args:
        rows: The subjects' independent rows.
        group: Whether to test them as a group.
        fdr: The rate at which discoveries must come out exactly, and edges are classed.
        budget: Limits on the conditioning set.
        linked: Nodes known to be active, most important first, to condition on if there is room.
    """
    with blas_threads_for(max(subject.shape[1] for subject in rows.data)):
        model = GroupModel(rows) if group else PairModel(rows)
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
        "partial_correlation": found.partial,
        **kinds,
    }
    widths = model.sides[0].width, model.sides[-1].width
    index = (tested.first, tested.second - (0 if group else widths[0]))
    n_tests = int(np.isfinite(found.zscore).sum())
    cutoff = storage_cutoff(model.n_tests)
    if cutoff is not None:
        n_tests = model.n_tests
        keep = _stored(columns["pvalue"], n_tests, cutoff, tested.listed_below, fdr)
        index = (index[0][keep], index[1][keep])
        columns = {name: values[keep] for name, values in columns.items()}
    n_active = int(tested.conditioning.active.sum())
    details = {
        "conditioning": {
            "mode": screened.mode,
            "regions": n_active,
            "components": max(tested.conditioning.size - n_active, 0),
        },
        "widening": screened.widening,
        "band_weighted": bool(np.ptp(rows.weights) > 0),
        "dof": tested.dof,
    }
    statistics = Statistics(widths, index, columns, n_tests, group, cutoff, tested.dof, details)
    return Conditional(statistics, model, screened)


def linked_nodes(statistics: Statistics, n_edges: int) -> Indices:
    """Return the nodes of the strongest edges, strongest first."""
    first, second = statistics.index
    offset = 0 if statistics.symmetric else statistics.shape[0]
    strongest = np.argsort(statistics.columns["pvalue"], kind="stable")[:n_edges]
    return Listed(first, second + offset).nodes(strongest)


def _stored(pvalues: Floats, n_tests: int, cutoff: float, listed_below: float, fdr: float) -> Flags:
    """Return which tests to store, if those are enough to find every discovery."""
    keep = pvalues < cutoff
    # Benjamini–Hochberg can reach the cut-off only if far more tests are under it than by chance.
    if listed_below < cutoff or fdr * keep.sum() > 0.75 * cutoff * n_tests:
        raise NoValidTestError(
            f"too many of the {n_tests:,} pairs of regions are linked to list them at a false "
            f"discovery rate of {fdr:g}; lower the rate, or use a coarser atlas or a smaller mask"
        )
    return keep
