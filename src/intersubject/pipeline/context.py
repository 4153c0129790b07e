"""What an analysis reports beside its edges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.marginal import correlation
from intersubject.inference.marginal.group import Group
from intersubject.inference.statistics import storage_cutoff
from intersubject.pipeline.design import Design
from intersubject.results.edges import Edges
from intersubject.study.quality import subject_quality
from intersubject.study.study import Study

MOST_SCORED = 5000


class Context(NamedTuple):
    """What is reported beside the edges, and does not depend on their test.

    Attributes:
        subjects: The checks of each subject.
        isc: Each region's leave-one-out ISC, if the sides have the same regions.
        arrays: The ISFC, if it is small enough to store.
    """

    subjects: pd.DataFrame
    isc: Floats | None
    arrays: dict[str, Any]


def context_of(study: Study, design: Design, subjects: pd.DataFrame | None = None) -> Context:
    """Check the subjects, unless that table is at hand, and find the plain correlations."""
    subjects = subject_quality(study) if subjects is None else subjects
    return Context(subjects, *_plain_correlations(study, design))


def _plain_correlations(study: Study, design: Design) -> tuple[Floats | None, dict[str, Any]]:
    data, runs = study.data, study.run_lengths
    matched = len(set(study.regions)) == 1
    isc = correlation.isc(data, runs, False, "mean") if matched else None
    if storage_cutoff(design.n_edges(study)) is not None:
        return isc, {}
    if design.exchangeable:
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
