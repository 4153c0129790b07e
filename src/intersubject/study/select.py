"""Studies of some of another's subjects, regions or rows."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch

import numpy as np

from intersubject.arrays import Flags
from intersubject.errors import InputError
from intersubject.study.study import Dropped, Study
from intersubject.wording import first_few


def of_subjects(study: Study, chosen: Sequence[int], reason: str = "") -> Study:
    """Return the subjects at these positions, and list the others as left out for `reason`."""
    subjects = tuple(study.subjects[i] for i in chosen)
    others = (Dropped("subject", name, reason) for name in study.subjects if name not in subjects)
    return replace(
        study,
        data=tuple(study.data[i] for i in chosen),
        subjects=subjects,
        regions=tuple(study.regions[i] for i in chosen),
        dropped=(*study.dropped, *others),
        participants=None if study.participants is None else study.participants.iloc[list(chosen)],
        shifts=None if study.shifts is None else study.shifts[list(chosen)],
    )


def of_regions(study: Study, regions: Sequence[tuple[str, ...]], reason: str) -> Study:
    """Return the given columns of each subject, and list the others as left out for `reason`."""
    data, lost = [], set()
    for values, own, wanted in zip(study.data, study.regions, regions, strict=True):
        place = {name: column for column, name in enumerate(own)}
        data.append(values if own == wanted else values[:, [place[name] for name in wanted]])
        lost |= set(own) - set(wanted)
    dropped = (*study.dropped, *(Dropped("region", name, reason) for name in sorted(lost)))
    return replace(study, data=tuple(data), regions=tuple(regions), dropped=dropped)


def regions_like(study: Study, patterns: Sequence[str]) -> Study:
    """Return the regions whose names match any of some shell patterns."""
    regions = study.regions[0]
    matches = np.array([[name == p or fnmatch(name, p) for name in regions] for p in patterns])
    for pattern, found in zip(patterns, matches, strict=True):
        if not found.any():
            raise InputError(f"no region is named like {pattern!r}; there are {first_few(regions)}")
    names = tuple(regions[column] for column in np.flatnonzero(matches.any(axis=0)))
    return of_regions(study, [names] * len(study.data), "not among those asked for")


def present_rows(study: Study) -> Flags:
    """Return subject × time: which time points are not censored."""
    return np.array([~np.isnan(subject).all(axis=1) for subject in study.data])
