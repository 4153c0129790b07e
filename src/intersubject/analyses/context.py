"""What an analysis reports beside its edges."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from intersubject.analyses.edges import EdgeTest
from intersubject.arrays import Floats
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.scores import subject_scores
from intersubject.inference.marginal import correlation
from intersubject.inference.marginal.group import Group
from intersubject.results.edges import Edges
from intersubject.solver.path import solve
from intersubject.study.study import Study

KINDS = ("same-region", "intrinsic", "stimulus")
MOST_SCORED = 5000


def plain_correlations(study: Study, edges: Edges) -> tuple[Floats | None, dict[str, Any]]:
    """Return each region's ISC if the sides have the same regions, and the ISFC if it is small."""
    data, runs = study.data, study.run_lengths
    matched = len(set(study.regions)) == 1
    isc = correlation.isc(data, runs, False, "mean") if matched else None
    if edges.cutoff is not None:
        return isc, {}
    if edges.symmetric:
        return isc, {"isfc": correlation.isfc(Group.of(data, runs), None, False, "mean")}
    first, second = (Group.of([subject], runs) for subject in data)
    complete = first.complete and second.complete
    return isc, {"isfc": correlation.correlate(first.scores[0], second.scores[0], complete)}


def strings_graph(test: EdgeTest) -> tuple[float | None, sparse.csr_array]:
    """Return the penalty at which the screen stopped, and the STRINGS cross block there."""
    assert test.conditional is not None
    shape, fit = test.edges.statistics.shape, test.conditional.screened.strings
    if fit is None:
        return None, sparse.csr_array(shape)
    source, nodes, rough = fit
    width = np.count_nonzero(source.groups == 0)
    cross = solve(source, rough.alpha, start=rough).theta[:width, width:].tocoo()
    first, second = test.prepared.columns
    offset = 0 if test.edges.symmetric else len(first)
    index = first[nodes[cross.row]], second[nodes[width + cross.col] - offset]
    return float(rough.alpha), sparse.csr_array((cross.data, index), shape=shape)


def score_table(test: EdgeTest) -> pd.DataFrame:
    """Return each subject's score on each of a group's significant edges, strongest first."""
    assert test.conditional is not None
    statistics, model, screened = test.conditional
    assert isinstance(model, GroupModel)
    order = np.argsort(statistics.columns["pvalue"], kind="stable")
    chosen = order[: min(test.edges.n_significant, MOST_SCORED)]
    first, second = (ends[chosen] for ends in statistics.index)
    scores = subject_scores(model, screened.tested.conditioning, first, second)
    subjects = test.prepared.study.subjects
    return pd.DataFrame(
        {
            "subject": [name for name in subjects for _ in chosen],
            "region_a": test.prepared.names(0, first) * len(subjects),
            "region_b": test.prepared.names(0, second) * len(subjects),
            "score": scores.ravel(),
        }
    )
