"""Tests of ISC and ISFC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intersubject.analyses.correlation.measures import Summary, both_sides, isfc_bytes
from intersubject.arrays import Flags, Floats, canonical_order
from intersubject.errors import InputError, NoValidTestError, check_choice, check_count
from intersubject.inference.marginal import correlation, spectra, surrogates
from intersubject.inference.marginal import subjects as resampling
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.tails import Outcome, pvalues
from intersubject.inference.statistics import Statistics
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import StudyEdges, alone
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.results.edges import Edges
from intersubject.results.records.correlation import Correlation, Correlations
from intersubject.study.participants import TwoGroups, two_groups
from intersubject.study.select import present_rows
from intersubject.study.study import Study

SURROGATE_METHODS = ("time-shift", "phase")
METHODS = (*SURROGATE_METHODS, "sign-flip", "bootstrap", "permutation")


def isc_test(
    subjects: Any,
    method: str = "time-shift",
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
        method: "time-shift" or "phase" ask whether these subjects share a signal, and need two of
            them. "sign-flip" and "bootstrap" resample subjects, and need six. "permutation" asks
            whether two `groups` differ. Only the last two give intervals.
        n_resamples: Surrogates or resamples to draw. P-values can be far below 1 / n_resamples.
        groups: For "permutation", one of two labels a subject, as a sequence or by subject name.
            The estimate is the ISC of the label that sorts first, less that of the other.
        pairwise: Report pairwise rather than leave-one-out ISC as `estimate`. The methods that
            resample subjects always do, since leave-one-out ISC grows with the group's size.
        summary: Report the "mean" (in Fisher's z) or the "median" as `estimate`.
        alternative: "greater", "less" or "two-sided". The default is "greater", but "two-sided"
            for "permutation".
        fdr: The false discovery rate that `significant` controls.
        fwer: If set, `significant` controls this family-wise error rate by the max statistic.
        seed: Seeds the resampling.

    Returns:
        `Edges` whose statistics have one value a region.
    """
    alternative = alternative or ("two-sided" if method == "permutation" else "greater")
    options = _Options(
        method, n_resamples, groups, pairwise, summary, alternative, Rates.of(fdr, fwer), seed
    )
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    return _test(*both_sides(inputs.study(subjects), None), options, per_region=True)


def isfc_test(
    subjects: Any,
    method: str = "time-shift",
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
    """
    alternative = alternative or "two-sided"
    options = _Options(
        method, n_resamples, groups, pairwise, summary, alternative, Rates.of(fdr, fwer), seed
    )
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    far = None if targets is None else inputs._replace(region_info=None).study(targets)
    return _test(*both_sides(inputs.study(subjects), far), options, per_region=False)


@dataclass(frozen=True)
class _Options:
    method: str
    n_resamples: int
    groups: Any
    pairwise: bool
    summary: str
    alternative: str
    rates: Rates
    seed: int

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("summary", self.summary, ("mean", "median"))
        check_choice("alternative", self.alternative, ("greater", "less", "two-sided"))
        check_count("n_resamples", self.n_resamples, 1)
        check_count("seed", self.seed, 0)
        if (self.groups is None) == (self.method == "permutation"):
            raise InputError(
                'groups and the method "permutation" go together; give both or neither'
            )


def _test(study: Study, far: Study | None, options: _Options, per_region: bool) -> StudyEdges:
    order, runs = canonical_order(study.data), study.run_lengths
    data, targets = [study.data[i] for i in order], far and [far.data[i] for i in order]
    rows, columns = study.regions[0], None if per_region else (far or study).regions[0]
    shape = (len(rows),) if columns is None else (len(rows), len(columns))
    symmetric, by_subject = not (per_region or far), options.method not in SURROGATE_METHODS
    pairwise, kept = options.pairwise or by_subject, None if by_subject else options.summary
    in_first, between = None, list[str]()
    if options.groups is not None:
        two = _checked(two_groups(study, options.groups))
        study, between, in_first = two.study, list(two.names), two.first[order]
    elif by_subject and len(data) < resampling.MIN_SUBJECTS:
        raise NoValidTestError(
            f"the {options.method} test needs at least {resampling.MIN_SUBJECTS} subjects, but "
            f"there are {len(data)}; use the time-shift test"
        )
    held = 4 * correlation.n_units(len(data), pairwise) * (kept != "mean") + 200
    needed = 4 * held * np.prod(shape, dtype=float)
    if options.method == "sign-flip":
        needed += sum(series.nbytes for series in data)
    if not per_region:
        needed += 6 * isfc_bytes(study, far, pairwise, "mean")
    require_memory(needed, f"The {options.method} test")

    index = np.triu_indices(len(rows)) if symmetric else tuple(np.indices(shape))
    index = tuple(axis.ravel() for axis in index)

    def correlate(rows: Flags | slice, lengths: Sequence[int]) -> Floats:
        near = [series[rows] for series in data]
        if per_region:
            return correlation.isc(near, lengths, pairwise, kept)
        other = Group.of([series[rows] for series in targets], lengths) if targets else None
        return correlation.isfc(Group.of(near, lengths), other, pairwise, kept)[(..., *index)]

    values = correlate(slice(None), runs)
    if by_subject:
        # The ends of runs hold transients that all subjects share, which a sign flip would find.
        tested = correlate(*spectra.middle_rows(runs)) if options.method == "sign-flip" else values
        outcome, estimate, stderr = _resample_subjects(values, tested, len(data), in_first, options)
    else:
        shift = options.method == "time-shift"
        draws = surrogates.Surrogates(shift, runs, options.n_resamples, options.seed)
        if per_region:
            outcome = surrogates.isc_test(data, draws)
        else:
            tests = np.ravel_multi_index(index, shape)
            outcome = surrogates.isfc_test(data, targets or None, tests, draws)
        estimate, stderr = values, outcome.stderr

    results = {"estimate": estimate, "effect": estimate, "stderr": stderr}
    results |= pvalues(outcome, estimate, options.alternative)
    dof = len(data) - 1 if options.method == "bootstrap" else None
    statistics = Statistics.of(shape, index, results, symmetric=symmetric, dof=dof)
    record = Correlation(
        method=options.method,
        measure="isc" if per_region else "isfc",
        n_subjects=len(data),
        rows={
            "recorded": int(sum(runs)),
            "censored": int((~present_rows(study)).any(axis=0).sum()),
        },
        population=options.method in ("bootstrap", "permutation"),
        pairwise=bool(pairwise),
        summary=options.summary,
        alternative=options.alternative,
        n_resamples=int(options.n_resamples),
        seed=int(options.seed),
        groups=between,
    )
    edges = Edges(statistics, rows, columns, record, options.rates.fdr, options.rates.fwer)
    return alone(study, edges, Correlations(analysis=record.measure))


def _resample_subjects(
    pairs: Floats, tested: Floats, n_subjects: int, in_first: Flags | None, options: _Options
) -> tuple[Outcome, Floats, Floats]:
    """Return the outcome, the estimate and its standard error."""
    scores, draws = correlation.fisher(tested), (options.n_resamples, options.seed)
    if in_first is None:
        test = resampling.bootstrap if options.method == "bootstrap" else resampling.sign_flip
        outcome = test(scores, n_subjects, *draws)
        estimate = correlation.summarise(pairs, options.summary)
        slope = 1 - estimate**2
    else:
        outcome = resampling.permutation(scores, in_first, *draws)
        first, second = (
            correlation.summarise(pairs[resampling.within(members)], options.summary)
            for members in (in_first, ~in_first)
        )
        estimate, slope = first - second, 1 - (first**2 + second**2) / 2
    # The standard error is that of the mean, and is too small for the median.
    return outcome, estimate, outcome.stderr * (slope if options.summary == "mean" else np.nan)


def _checked(two: TwoGroups) -> TwoGroups:
    if (unlabelled := ~(two.first | two.second)).any():
        name = two.study.subjects[unlabelled.argmax()]
        raise InputError(f"{name} has no group; label it or leave it out")
    if min(two.first.sum(), two.second.sum()) < resampling.MIN_GROUP:
        raise InputError(
            f"groups needs two labels with at least {resampling.MIN_GROUP} subjects each, but has "
            f"{two.first.sum()} in {two.names[0]} and {two.second.sum()} in {two.names[1]}"
        )
    return two
