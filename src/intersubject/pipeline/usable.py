"""Which regions of a study can be tested."""

from collections.abc import Callable, Sequence

import numpy as np

from intersubject.arrays import Flags, Floats, run_slices
from intersubject.errors import InputError
from intersubject.study.study import Study
from intersubject.thresholds.whitening import MOST_LACKING


def present_regions(study: Study) -> list[Flags]:
    """Return the regions that each subject has in every run that is not wholly censored."""
    present = [_present(subject, study.run_lengths) for subject in study.data]
    for name, flags in zip(study.subjects, present, strict=True):
        if not flags.any():
            raise InputError(f"no region is present and varies in every run of {name}")
    return present


def group_regions(present: Sequence[Flags], *, complete: bool) -> Flags:
    """Return the regions that all of a group have or, unless `complete`, all but a few."""
    lacking = len(present) - np.sum(present, axis=0)
    usable = lacking <= (0 if complete else MOST_LACKING * len(present))
    if not usable.any():
        raise InputError("no region is present and varies in every run of every subject")
    return usable


def columns_of(subject: Floats, usable: Flags, present: Flags) -> Floats:
    """Return a subject's usable columns, with zeros for those that the subject lacks."""
    if present[usable].all():
        return subject if usable.all() else subject[:, usable]
    censored = np.isnan(subject[:, present.argmax()])
    values = subject[:, usable]
    values[:, ~present[usable]] = np.where(censored, np.nan, 0)[:, None]
    return values


def by_side(
    check: Callable[[Sequence[Floats]], Flags], data: Sequence[Floats], *, group: bool
) -> list[Flags]:
    """Return each subject's flags from a check of a whole group, or of each of a pair."""
    return [check(data)] * len(data) if group else [check([subject]) for subject in data]


def _present(subject: Floats, run_lengths: tuple[int, ...]) -> Flags:
    present, seen = np.ones(subject.shape[1], bool), False
    for run in run_slices(run_lengths):
        for row in subject[run]:
            if (known := ~np.isnan(row)).any():
                present &= known
                seen = True
                break
    return present & seen
