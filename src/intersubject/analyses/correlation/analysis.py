"""A test of ISC or ISFC together with the tables that the commands save beside it."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from intersubject.analyses.correlation.measures import (
    Summary,
    isc,
    require_same_regions,
    sliding_isc,
    sliding_isfc,
)
from intersubject.analyses.correlation.networks import beside_isfc
from intersubject.analyses.correlation.tests import isc_test, isfc_test
from intersubject.arrays import Floats
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.results.records.correlation import Correlations, correlation_column
from intersubject.study.quality import subject_quality
from intersubject.study.select import regions_like
from intersubject.study.study import Study


def marginal_analysis(
    study: Study,
    *,
    sides: tuple[Sequence[str], Sequence[str]] | None = None,
    pairwise: bool,
    summary: Summary,
    window: int | None,
    step: int,
    **test: Any,
) -> Analysis:
    """Test ISC or, given patterns for the regions on its two `sides`, ISFC."""
    require_same_regions(study)
    options: dict[str, Any] = {"pairwise": pairwise, "summary": summary}
    near = study
    if sides is not None:
        near, far = (regions_like(study, patterns) for patterns in sides)
        options["targets"] = None if far.regions == near.regions else far
    slide, run_test = (sliding_isc, isc_test) if sides is None else (sliding_isfc, isfc_test)
    windows = None if window is None else slide(near, window, step=step, **options)
    edges = run_test(near, **test, **options)

    tables, arrays = {"subjects": subject_quality(study)}, {}
    column = correlation_column("isc", pairwise)
    if test.get("groups"):
        tables["subjects"]["group"] = [test["groups"][name] for name in study.subjects]
    elif edges.symmetric:
        tables |= beside_isfc(near, edges)
    if sides is None:
        names = list(combinations(study.subjects, 2)) if pairwise else study.subjects
        who = pd.DataFrame(names, columns=["subject_a", "subject_b"] if pairwise else ["subject"])
        tables["isc"] = _tidy(who, study.regions[0], column, isc(study, pairwise=pairwise))
    if windows is not None:
        when = pd.DataFrame({"run": windows.runs, "start": windows.starts})
        if sides is None:
            tables["windows"] = _tidy(when, study.regions[0], column, windows.values)
        else:
            tables["windows"], arrays["windows"] = when, windows.values
    question = Correlations(analysis=edges.question.analysis, window=window, step=window and step)
    return conclude(study, edges, question, tables=tables, arrays=arrays)


def _tidy(rows: pd.DataFrame, regions: Sequence[str], name: str, values: Floats) -> pd.DataFrame:
    table = rows.merge(pd.DataFrame({"region": regions}), how="cross")
    return table.assign(**{name: values.ravel()})
