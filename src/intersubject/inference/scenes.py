"""The conditional test in part of a recording, helped by what the whole has shown."""

from dataclasses import replace

import numpy as np

from intersubject.arrays import Indices
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.kinds import edge_kinds
from intersubject.inference.conditional.run import DEFAULT_BUDGET, conditional_test
from intersubject.inference.conditional.screen import sparse_components
from intersubject.inference.conditional.tested import two_sided
from intersubject.inference.statistics import Statistics
from intersubject.rows.table import Rows


def linked_nodes(whole: Statistics, n_edges: int) -> Indices:
    """Return the nodes of the strongest edges, strongest first."""
    strongest = np.argsort(whole.columns["pvalue"], kind="stable")[:n_edges]
    first, second = (ends[strongest] for ends in whole.index)
    nodes = np.column_stack([first, second + (0 if whole.symmetric else whole.shape[0])]).ravel()
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]


def scene_test(rows: Rows, linked: Indices, *, group: bool, fdr: float) -> Statistics:
    """Test a scene's edges, given also the nodes that the whole recording found `linked`.

    A short scene misses edges that it has, and their echoes in other regions would then pass.
    """
    statistics, model, screened = conditional_test(rows, group=group, fdr=fdr)
    active = screened.tested.conditioning.active
    room = max(int(DEFAULT_BUDGET.active * rows.dof - active.sum()), 0)
    missed = linked[~active[linked]][:room]
    if screened.mode != "sparse" or statistics.cutoff is not None or not missed.size:
        return statistics

    nodes = np.r_[np.flatnonzero(active), missed]
    conditioning = Conditioning.of(model.sides, nodes, sparse_components(model, DEFAULT_BUDGET))
    tested = model.test(conditioning, final=True)
    found = tested.columns
    columns = {
        "zscore": found.zscore,
        "pvalue": two_sided(found.zscore),
        "partial_correlation": found.partial,
        "estimate": found.estimate,
        "variance_growth": found.growth,
        "stderr": np.sqrt(found.null_error**2 + found.growth * found.estimate**2),
    }
    if isinstance(model, GroupModel):
        columns["kind"] = edge_kinds(model, tested, fdr)
    n_active = int(conditioning.active.sum())
    sizes = {"regions": n_active, "components": max(conditioning.size - n_active, 0)}
    details = {"conditioning": {"mode": screened.mode} | sizes, "dof": tested.dof}
    return replace(
        statistics,
        columns=columns,
        n_tests=int(np.isfinite(found.zscore).sum()),
        dof=tested.dof,
        details=statistics.details | details,
    )
