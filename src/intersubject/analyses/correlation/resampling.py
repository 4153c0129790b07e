"""The choice of a test of ISC or ISFC, and the tests that resample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import InputError, check_choice, check_count
from intersubject.inference.marginal import correlation, spectra, subjects, surrogates
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.tails import Outcome, held_to, pvalues
from intersubject.pipeline.inputs import Rates

SURROGATE_METHODS = ("time-shift", "phase")
GROUP_METHODS = ("crossed", "permutation")
METHODS = (*SURROGATE_METHODS, "sign-flip", "bootstrap", *GROUP_METHODS)


@dataclass(frozen=True, eq=False)
class Recordings:
    """What is correlated.

    Attributes:
        data: Each subject's time × region array.
        targets: Their other regions, if those form the columns of ISFC.
        run_lengths: Rows in each run.
        index: The entries of ISFC that are tested, or None for ISC.
    """

    data: Sequence[Floats]
    targets: Sequence[Floats] | None
    run_lengths: Sequence[int]
    index: tuple[Indices, ...] | None

    @property
    def entries(self) -> Indices:
        """The flat positions of `index`."""
        assert self.index is not None
        return self.index[0] * (self.targets or self.data)[0].shape[1] + self.index[1]

    def correlate(
        self, rows: Flags | slice, lengths: Sequence[int], pairwise: bool, summary: str | None
    ) -> Floats:
        """Return the tested correlations over some rows, of which each run has `lengths`."""
        near = [series[rows] for series in self.data]
        if self.index is None:
            return correlation.isc(near, lengths, pairwise, summary)
        far = Group.of([series[rows] for series in self.targets], lengths) if self.targets else None
        matrices = correlation.isfc(Group.of(near, lengths), far, pairwise, summary)
        return matrices[..., self.index[0], self.index[1]]


@dataclass(frozen=True)
class Options:
    """The arguments of `isc_test`, checked."""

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
        if (self.groups is None) == (self.method in GROUP_METHODS):
            raise InputError(
                'groups and the method "crossed" or "permutation" go together; give both or neither'
            )
        if (self.method, self.summary) == ("crossed", "median"):
            raise InputError('the method "crossed" reports means; use "permutation" for medians')


def default_method(groups: Any, summary: str) -> str:
    """Return the test to use if none is named."""
    if groups is None:
        return "time-shift"
    return "crossed" if summary == "mean" else "permutation"


def resampled(
    recordings: Recordings, in_first: Flags | None, options: Options
) -> dict[str, Floats]:
    """Return the columns of a test by surrogates, or by resampling subjects."""
    data, runs, index = recordings.data, recordings.run_lengths, recordings.index
    if options.method in SURROGATE_METHODS:
        estimate = recordings.correlate(slice(None), runs, options.pairwise, options.summary)
        shift = options.method == "time-shift"
        draws = surrogates.Surrogates(shift, runs, options.n_resamples, options.seed)
        if index is None:
            outcome = surrogates.isc_test(data, draws)
        else:
            outcome = surrogates.isfc_test(data, recordings.targets, recordings.entries, draws)
        stderr = outcome.stderr
    else:
        pairs = tested = recordings.correlate(slice(None), runs, True, None)
        # The ends of runs hold transients that all subjects share, which a sign flip would find.
        if options.method == "sign-flip":
            tested = recordings.correlate(*spectra.middle_rows(runs), True, None)
        outcome, estimate, stderr = _resample_subjects(pairs, tested, len(data), in_first, options)
        if options.method == "sign-flip" and index is not None:
            limits = surrogates.isfc_limits(data, recordings.targets, recordings.entries, runs)
            statistic, zscore = held_to(limits, outcome.statistic, outcome.zscore)
            outcome = replace(outcome, statistic=statistic, zscore=zscore)
    return {"estimate": estimate, "stderr": stderr} | pvalues(
        outcome, estimate, options.alternative
    )


def _resample_subjects(
    pairs: Floats, tested: Floats, n_subjects: int, in_first: Flags | None, options: Options
) -> tuple[Outcome, Floats, Floats]:
    """Return the outcome, the estimate and its standard error."""
    scores, draws = correlation.fisher(tested), (options.n_resamples, options.seed)
    if in_first is None:
        test = subjects.bootstrap if options.method == "bootstrap" else subjects.sign_flip
        outcome = test(scores, n_subjects, *draws)
        estimate = correlation.summarise(pairs, options.summary)
        slope = 1 - estimate**2
    else:
        outcome = subjects.permutation(scores, in_first, *draws)
        first, second = (
            correlation.summarise(pairs[subjects.within(members)], options.summary)
            for members in (in_first, ~in_first)
        )
        estimate, slope = first - second, 1 - (first**2 + second**2) / 2
    # The standard error is that of the mean, and is too small for the median.
    return outcome, estimate, outcome.stderr * (slope if options.summary == "mean" else np.nan)
