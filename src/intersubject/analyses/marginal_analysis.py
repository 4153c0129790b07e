"""A test of ISC or ISFC together with the tables that the commands save beside it."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from intersubject.analyses.analysis import Analysis
from intersubject.analyses.marginal import (
    Summary,
    isc,
    require_same_regions,
    sliding_isc,
    sliding_isfc,
)
from intersubject.analyses.marginal_tests import isc_test, isfc_test
from intersubject.analyses.quality import subject_quality
from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.study.study import Study
from intersubject.wording import first_few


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
        near, far = (_regions_like(study, patterns) for patterns in sides)
        options["targets"] = None if far.regions == near.regions else far
    slide, run_test = (sliding_isc, isc_test) if sides is None else (sliding_isfc, isfc_test)
    windows = None if window is None else slide(near, window, step=step, **options)
    edges = run_test(near, **test, **options)

    tables, arrays = {"subjects": subject_quality(study)}, {}
    settings = {key: value for key, value in edges.details.items() if key != "n_subjects"}
    if test.get("groups"):
        tables["subjects"]["group"] = [test["groups"][name] for name in study.subjects]
    if sides is None:
        names = list(combinations(study.subjects, 2)) if pairwise else study.subjects
        who = pd.DataFrame(names, columns=["subject_a", "subject_b"] if pairwise else ["subject"])
        tables["isc"] = _tidy(who, study.regions[0], isc(study, pairwise=pairwise))
    if windows is not None:
        settings |= {"window": window, "step": step}
        when = pd.DataFrame({"run": windows.runs, "start": windows.starts})
        if sides is None:
            tables["windows"] = _tidy(when, study.regions[0], windows.values)
        else:
            tables["windows"], arrays["windows"] = when, windows.values
    return Analysis.from_test(edges, study, settings, tables=tables, arrays=arrays)


def _regions_like(study: Study, patterns: Sequence[str]) -> Study:
    regions = study.regions[0]
    matches = np.array([[name == p or fnmatch(name, p) for name in regions] for p in patterns])
    for pattern, found in zip(patterns, matches, strict=True):
        if not found.any():
            raise InputError(f"no region is named like {pattern!r}; there are {first_few(regions)}")
    keep = np.flatnonzero(matches.any(axis=0))
    if len(keep) == len(regions):
        return study
    names = tuple(regions[column] for column in keep)
    data = tuple(series[:, keep] for series in study.data)
    return replace(study, data=data, regions=(names,) * len(data))


def _tidy(rows: pd.DataFrame, regions: Sequence[str], values: Floats) -> pd.DataFrame:
    return rows.merge(pd.DataFrame({"region": regions}), how="cross").assign(isc=values.ravel())
