"""What an analysis reports beside its edges."""

from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.run import ConditionalFit
from intersubject.inference.conditional.scores import subject_scores
from intersubject.inference.marginal import correlation
from intersubject.inference.marginal.group import Group
from intersubject.pipeline.prepare import Prepared
from intersubject.results.edges import Edges
from intersubject.study.study import Study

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


def score_table(prepared: Prepared, edges: Edges, fit: ConditionalFit) -> pd.DataFrame:
    """Return each subject's score on each of a group's significant edges, strongest first."""
    statistics, _, model, screened = fit
    assert isinstance(model, GroupModel)
    order = np.argsort(statistics.pvalue, kind="stable")
    chosen = order[: min(edges.n_significant, MOST_SCORED)]
    first, second = (ends[chosen] for ends in statistics.index)
    scores = subject_scores(model, screened.tested.conditioning, first, second)
    subjects = prepared.study.subjects
    return pd.DataFrame(
        {
            "subject": [name for name in subjects for _ in chosen],
            "region_a": prepared.names(0, first) * len(subjects),
            "region_b": prepared.names(0, second) * len(subjects),
            "score": scores.ravel(),
        }
    )
