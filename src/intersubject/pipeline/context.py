"""What an analysis reports beside its edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.marginal import correlation
from intersubject.inference.marginal.group import Group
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


def score_table(edges: Edges, subjects: Sequence[str]) -> pd.DataFrame:
    """Return each subject's value of a group's significant edges, strongest first."""
    tests = edges.statistics
    assert tests.subject_values is not None
    chosen = np.argsort(tests.pvalue, kind="stable")[: min(edges.n_significant, MOST_SCORED)]
    first, second = (np.array(edges.regions_a, object)[ends[chosen]] for ends in tests.index)
    return pd.DataFrame(
        {
            "subject": np.repeat(np.array(subjects, object), len(chosen)).tolist(),
            "region_a": first.tolist() * len(subjects),
            "region_b": second.tolist() * len(subjects),
            "score": tests.subject_values[chosen].T.ravel().astype(float),
        }
    )
