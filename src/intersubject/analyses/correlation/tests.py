"""Tests of ISC and ISFC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intersubject.analyses.correlation.groups import crossed_difference, no_bolder_than
from intersubject.analyses.correlation.measures import Summary, both_sides, isfc_bytes
from intersubject.analyses.correlation.networks import beside_isfc
from intersubject.analyses.correlation.resampling import (
    GROUP_METHODS,
    SURROGATE_METHODS,
    Options,
    Recordings,
    default_method,
    resampled,
)
from intersubject.arrays import canonical_order
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.marginal import correlation
from intersubject.inference.statistics import Statistics
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import StudyEdges, alone, conclude
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.results.edges import Edges
from intersubject.results.records.correlation import Correlation, Correlations
from intersubject.results.storage import Folder
from intersubject.study.participants import TwoGroups, two_groups
from intersubject.study.select import present_rows
from intersubject.study.study import Study
from intersubject.study.variables import with_groups
from intersubject.thresholds.marginal import FEWEST_IN_GROUP
from intersubject.thresholds.regression import FEWEST_PEOPLE


def isc_test(
    subjects: Any,
    method: str | None = None,
    n_resamples: int = 1000,
    *,
    groups: Any = None,
    pairwise: bool = False,
    summary: Summary = "mean",
    alternative: str | None = None,
    seed: int = 0,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = True,
    keep_lines: bool = False,
) -> StudyEdges:
    """Test each region's ISC. Every method tests the mean correlation of pairs of subjects.

    The options from `mask` on are those of `as_study`.

    Args:
        subjects: As for `isc`.
        method: "time-shift" (the default) or "phase" ask whether these subjects share a signal,
            and need two of them. "sign-flip" and "bootstrap" resample subjects, and need six.
            "crossed" (the default with `groups`) and "permutation" ask whether two groups differ.
            Only the last three give intervals.
        n_resamples: Surrogates or resamples to draw. P-values can be far below 1 / n_resamples.
        groups: One of two labels a subject, as a sequence or by subject name.
            The estimate is the ISC of the label that sorts first, less that of the other.
        pairwise: Report pairwise rather than leave-one-out ISC as `estimate`. The methods that
            resample subjects always do, since leave-one-out ISC grows with the group's size.
        summary: Report the "mean" (in Fisher's z) or the "median" as `estimate`.
        alternative: "greater", "less" or "two-sided". The default is "greater", but "two-sided"
            with `groups`.
        fdr: The false discovery rate that `significant` controls.
        fwer: If set, `significant` controls this family-wise error rate by the max statistic.
        seed: Seeds the resampling.

    Returns:
        `Edges` whose statistics have one value a region.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 100, 20).subjects
        >>> isa.isc_test(subjects).pvalue.shape
        (20,)
    """
    alternative = alternative or ("greater" if groups is None else "two-sided")
    method = method or default_method(groups, summary)
    options = Options(
        method, n_resamples, groups, pairwise, summary, alternative, Rates.of(fdr, fwer), seed
    )
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    return _test(*both_sides(inputs.study(subjects), None), options, per_region=True)


def isfc_test(
    subjects: Any,
    method: str | None = None,
    n_resamples: int = 1000,
    *,
    targets: Any = None,
    groups: Any = None,
    pairwise: bool = False,
    summary: Summary = "mean",
    alternative: str | None = None,
    seed: int = 0,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = True,
    keep_lines: bool = False,
) -> StudyEdges:
    """Test each entry of the ISFC matrix, two-sided by default.

    `targets` is as for `isfc`, and the other arguments are as for `isc_test`.

    Returns:
        `Edges`, symmetric unless `targets` is given.

    Examples:
        >>> import intersubject as isa
        >>> subjects = isa.simulate.fmri_subjects(6, 100, 20).subjects
        >>> isa.isfc_test(subjects).pvalue.shape
        (20, 20)
    """
    alternative = alternative or "two-sided"
    method = method or default_method(groups, summary)
    options = Options(
        method, n_resamples, groups, pairwise, summary, alternative, Rates.of(fdr, fwer), seed
    )
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    far = None if targets is None else inputs._replace(region_info=None).study(targets)
    return _test(*both_sides(inputs.study(subjects), far), options, per_region=False)


class _IsfcEdges(StudyEdges):
    """The test of a whole ISFC matrix, which is saved with the means between its networks."""

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        tables = beside_isfc(self.study, self)
        conclude(self.study, self, self.question, tables=tables).save(folder, overwrite=overwrite)


def _test(study: Study, far: Study | None, options: Options, per_region: bool) -> StudyEdges:
    order, runs = canonical_order(study.data), study.run_lengths
    data, targets = [study.data[i] for i in order], far and [far.data[i] for i in order]
    rows, columns = study.regions[0], None if per_region else (far or study).regions[0]
    shape = (len(rows),) if columns is None else (len(rows), len(columns))
    symmetric, by_subject = not (per_region or far), options.method not in SURROGATE_METHODS
    pairwise, kept = options.pairwise or by_subject, None if by_subject else options.summary
    in_first, between = None, list[str]()
    if options.groups is not None:
        two = _checked(two_groups(with_groups(study, options.groups, "group"), None))
        study, between, in_first = two.study, list(two.names), two.first[order]
    elif by_subject and len(data) < FEWEST_PEOPLE:
        raise NoValidTestError(
            f"the {options.method} test needs at least {FEWEST_PEOPLE} subjects, but "
            f"there are {len(data)}; use the time-shift test"
        )
    n_tests = np.prod(shape, dtype=float)
    if options.method == "crossed":
        needed = n_tests * (400 + 20 * len(data))
    else:
        needed = (
            4 * n_tests * (4 * correlation.n_units(len(data), pairwise) * (kept != "mean") + 200)
        )
    if options.method == "sign-flip":
        needed += sum(series.nbytes for series in data)
    if not per_region:
        needed += 6 * isfc_bytes(study, far, pairwise, "mean")
    require_memory(needed, f"The {options.method} test")

    index = np.triu_indices(len(rows)) if symmetric else tuple(np.indices(shape))
    index = tuple(axis.ravel() for axis in index)
    recordings = Recordings(data, targets or None, runs, None if per_region else index)
    dof: float | None = len(data) - 1 if options.method == "bootstrap" else None
    if in_first is None:
        results = resampled(recordings, None, options)
    else:
        results, dof = crossed_difference(recordings, in_first, options.alternative)
        if options.method == "permutation":
            results, dof = no_bolder_than(resampled(recordings, in_first, options), results), None
    results["effect"] = results["estimate"]
    statistics = Statistics.of(shape, index, results, symmetric=symmetric, dof=dof)
    record = Correlation(
        method=options.method,
        measure="isc" if per_region else "isfc",
        n_subjects=len(data),
        rows={
            "recorded": int(sum(runs)),
            "censored": int((~present_rows(study)).any(axis=0).sum()),
        },
        population=options.method in ("bootstrap", *GROUP_METHODS),
        pairwise=bool(pairwise),
        summary=options.summary,
        alternative=options.alternative,
        n_resamples=int(options.n_resamples),
        seed=int(options.seed),
        groups=between,
        overruled=options.method == "permutation"
        or (options.method in (*SURROGATE_METHODS, "sign-flip") and not per_region),
    )
    edges = Edges(statistics, rows, columns, record, options.rates.fdr, options.rates.fwer)
    found = alone(study, edges, Correlations(analysis=record.measure))
    return _IsfcEdges(**vars(found)) if symmetric and not between else found


def _checked(two: TwoGroups) -> TwoGroups:
    if (unlabelled := ~(two.first | two.second)).any():
        name = two.study.subjects[unlabelled.argmax()]
        raise InputError(f"{name} has no group; label it or leave it out")
    if min(two.first.sum(), two.second.sum()) < FEWEST_IN_GROUP:
        raise InputError(
            f"groups needs two labels with at least {FEWEST_IN_GROUP} subjects each, but has "
            f"{two.first.sum()} in {two.names[0]} and {two.second.sum()} in {two.names[1]}"
        )
    return two
