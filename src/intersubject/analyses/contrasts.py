"""Edges that differ between two conditions, or between two groups of people."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from intersubject.analyses.analysis import Analysis
from intersubject.analyses.prepare import prepare
from intersubject.analyses.scenes import DELAY, FEWEST_SCENE_ROWS
from intersubject.arrays import Flags
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.contrasts import groups as permutation
from intersubject.inference.contrasts.conditions import condition_contrast
from intersubject.inference.statistics import MOST_STORED
from intersubject.memory import require_memory
from intersubject.parallel import blas_threads_for
from intersubject.results.edges import check_rate
from intersubject.study.design import label, scene_moments, subject_groups, two_levels
from intersubject.study.gather import as_study
from intersubject.study.regions import positions
from intersubject.study.study import Dropped, Study
from intersubject.whitening.subset import equally_censored, select
from intersubject.wording import first_few

_FEWEST_PERMUTATIONS = 200


def contrast_conditions(
    subjects: Any,
    versus: Any = None,
    *,
    events: Any = None,
    column: str = "trial_type",
    between: Sequence[str] | None = None,
    delay: float = DELAY,
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Analysis:
    """Test whether each edge differs between two conditions of the same subjects.

    Args:
        subjects: Two subjects or a group, as in `analyze`.
        versus: The same subjects' recordings in the second condition. Give this or `events`.
        events: Events tables that mark both conditions in `subjects`, as in `analyze_scenes`.
        column: The events' column that names the conditions.
        between: The first and the second condition. Needed if the column has more than two.
        delay: Seconds by which the signal follows the events.
        fdr: The false discovery rate at which differences are significant.
        fwer: A family-wise error rate to use instead.
        **recordings: Options of `as_study`, which apply to `versus` too.

    Returns:
        In `edges`, the first condition less the second. A positive z means that the partial
        correlation is higher in the first.

    Raises:
        InputError: If the recordings or the events cannot be used.
        NoValidTestError: If a condition is too short.
    """
    if (versus is None) == (events is None):
        raise InputError("give either a second set of recordings (versus) or events, and not both")
    study = as_study(subjects, **recordings)
    settings: dict[str, Any] = {"contrast": "conditions"}
    if events is None:
        between = ("first", "second") if between is None else between
        names = two_levels(list(map(label, between)), between, "conditions")
        n_first = sum(study.run_lengths)
        study = _joined(study, as_study(versus, **recordings), names)
        first = np.arange(sum(study.run_lengths)) < n_first
        second = ~first
    else:
        moments, files = scene_moments(study, events, column, delay)
        names = two_levels(list(moments), between, f"values of {column}")
        first, second = (moments[name] for name in names)
        first, second = first & ~second, second & ~first
        study = replace(study, inputs=(*study.inputs, *files))
        settings |= {"column": column, "delay": float(delay)}
    group = len(study.subjects) > 2
    check_whole_graph(study, group, fdr, fwer, "A contrast")
    per_entry = 8 * (3 * len(study.subjects) + 120)
    entries = len(study.regions[0]) * len(study.regions[-1])
    require_memory(48 * sum(s.size for s in study.data) + per_entry * entries, "The contrast")

    prepared = prepare(study, group=group, independent=False)
    for name, wanted in zip(names, (first, second), strict=True):
        if (count := select(prepared.rows, wanted).dof) < FEWEST_SCENE_ROWS:
            raise NoValidTestError(
                f"the condition {name} is too short: it has {count} independent rows of its own, "
                f"and a contrast needs {FEWEST_SCENE_ROWS}"
            )
    rows = prepared.rows
    if group:
        rows = equally_censored(rows, _present(study), (first, second))
    parts = [select(rows, wanted, own_mean=events is not None) for wanted in (first, second)]
    with blas_threads_for(max(map(len, prepared.columns))):
        statistics = condition_contrast(*parts, group=group)
    edges = prepared.label(statistics, "conditional-contrast", fdr, fwer)
    settings |= {"between": list(names), "condition_rows": [part.dof for part in parts]}
    return Analysis.from_test(edges, study, settings, analysis="contrast")


def contrast_groups(
    subjects: Any,
    groups: Any,
    column: str = "group",
    *,
    between: Sequence[str] | None = None,
    n_permutations: int = 5000,
    seed: int = 0,
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Analysis:
    """Test whether each edge differs between two groups of people who had the same stimulus.

    Args:
        subjects: Everyone's recordings, as in `analyze`.
        groups: Each subject's group: labels in the subjects' order, a mapping by name, or a
            participants table (a path or DataFrame) with a `participant_id` column.
        column: The table's column that names the groups.
        between: The first and the second group. Needed if there are more than two.
        n_permutations: How many random divisions of the people to compare with.
        seed: Seeds the divisions.
        fdr: The false discovery rate at which differences are significant.
        fwer: A family-wise error rate to use instead.
        **recordings: Options of `as_study`.

    Returns:
        In `edges`, the first group less the second, both at the size of the smaller. A positive z
        means that the partial correlation is higher in the first.

    Raises:
        InputError: If the recordings or the groups cannot be used.
        NoValidTestError: If a group has fewer than three people.
    """
    for name, value, least in (
        ("n_permutations", n_permutations, _FEWEST_PERMUTATIONS),
        ("seed", seed, 0),
    ):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    study = as_study(subjects, **recordings)
    labels, files = subject_groups(study.subjects, groups, column)
    names = two_levels([name for name in dict.fromkeys(labels) if name], between, "groups")
    members = {n: [s for s, g in zip(study.subjects, labels, strict=True) if g == n] for n in names}
    for name, people in members.items():
        if len(people) < permutation.FEWEST_SUBJECTS:
            raise NoValidTestError(
                f"the group {name} has only {first_few(people)}; a contrast needs "
                f"{permutation.FEWEST_SUBJECTS} people in each group"
            )
    kept = [i for i, name in enumerate(labels) if name in names]
    others = [s for s, name in zip(study.subjects, labels, strict=True) if name not in names]
    study = replace(
        _of_subjects(study, kept),
        dropped=(*study.dropped, *(Dropped("subject", s, "in neither group") for s in others)),
        inputs=(*study.inputs, *files),
    )
    check_whole_graph(study, True, fdr, fwer, "A contrast")
    needed = permutation.working_memory(len(kept), len(study.regions[0]), n_permutations)
    require_memory(16 * sum(subject.size for subject in study.data) + needed, "The contrast")

    prepared = prepare(study, group=True, independent=False)
    order = prepared.rows.order
    present = _present(study)[order].astype(float)
    together = present @ present.T
    if together.min() < FEWEST_SCENE_ROWS:
        pair = order[list(np.unravel_index(together.argmin(), together.shape))]
        raise NoValidTestError(
            f"{first_few(dict.fromkeys(study.subjects[i] for i in pair))}: only "
            f"{together.min():.0f} "
            f"time points are usable, and each two people must share {FEWEST_SCENE_ROWS}"
        )
    overlap = together / np.sqrt(np.outer(*2 * [np.diag(together)]))
    in_first = np.array([labels[i] == names[0] for i in kept])[order]
    with blas_threads_for(len(prepared.columns[0])):
        statistics = permutation.group_contrast(
            prepared.rows, in_first, overlap, n_permutations, seed
        )
    edges = prepared.label(statistics, "permutation-contrast", fdr, fwer)
    settings = {"contrast": "groups", "between": list(names), "groups": members}
    draws = {"n_resamples": int(n_permutations), "seed": int(seed)}
    return Analysis.from_test(edges, study, settings | draws, analysis="contrast")


def check_whole_graph(study: Study, group: bool, fdr: float, fwer: float | None, job: str) -> None:
    """Check the settings of a job that must hold every edge's test at once."""
    check_rate("fdr", fdr)
    check_rate("fwer", fwer)
    if group and len(set(study.regions)) > 1:
        raise InputError("a group's subjects must have the same regions; match them by name")
    first, second = len(study.regions[0]), len(study.regions[-1])
    if (n_edges := first * (first + 1) // 2 if group else first * second) > MOST_STORED:
        raise InputError(
            f"{job} takes at most {MOST_STORED:,} pairs of regions, not {n_edges:,}; use a coarser "
            "atlas or a smaller mask"
        )


def common_regions(regions: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Return the regions that all recordings name, given each recording's by its source."""
    (source, first), *others = regions.items()
    common = set(first)
    for other, names in others:
        common &= set(names)
        unnamed = any(own == positions(len(own)) for own in (first, names))
        if not common or (unnamed and len(names) != len(first)):
            raise InputError(
                f"the {len(names)} regions of {other} cannot be matched with the {len(first)} of "
                f"{source}; give both the same columns, or name them alike"
            )
    return tuple(name for name in first if name in common)


def of_regions(study: Study, regions: Sequence[tuple[str, ...]]) -> Study:
    """Return a study with the given columns for each subject, and note those left out."""
    data, lost = [], set()
    for values, own, wanted in zip(study.data, study.regions, regions, strict=True):
        place = {name: column for column, name in enumerate(own)}
        data.append(values if own == wanted else values[:, [place[name] for name in wanted]])
        lost |= set(own) - set(wanted)
    dropped = (Dropped("region", name, "not in every recording") for name in sorted(lost))
    return replace(
        study, data=tuple(data), regions=tuple(regions), dropped=(*study.dropped, *dropped)
    )


def _present(study: Study) -> Flags:
    """Return subject × time: which time points are not censored."""
    return np.array([~np.isnan(subject).all(axis=1) for subject in study.data])


def _of_subjects(study: Study, chosen: Sequence[int]) -> Study:
    return replace(
        study,
        data=tuple(study.data[i] for i in chosen),
        subjects=tuple(study.subjects[i] for i in chosen),
        regions=tuple(study.regions[i] for i in chosen),
    )


def _joined(first: Study, second: Study, names: tuple[str, str]) -> Study:
    """Return two studies of the same subjects as the runs of one."""
    if unpaired := sorted(set(first.subjects) ^ set(second.subjects)):
        raise InputError(
            f"only one of the conditions has {first_few(unpaired)}; give both the same subjects "
            "under the same names, or exclude these"
        )
    if first.tr and second.tr and not np.isclose(first.tr, second.tr, rtol=1e-3):
        raise InputError(
            f"the conditions have a row every {first.tr:g} and {second.tr:g} s; resample them to "
            "one rate"
        )
    second = _of_subjects(second, [second.subjects.index(name) for name in first.subjects])
    regions = [
        common_regions(dict(zip((f"the condition {name}" for name in names), own, strict=True)))
        for own in zip(first.regions, second.regions, strict=True)
    ]
    both = first, second = of_regions(first, regions), of_regions(second, regions)
    return replace(
        first,
        data=tuple(map(np.concatenate, zip(first.data, second.data, strict=True))),
        run_lengths=first.run_lengths + second.run_lengths,
        run_names=tuple(f"{n}: {r}" for n, s in zip(names, both, strict=True) for r in s.run_names),
        run_starts=first.run_starts + second.run_starts,
        dropped=tuple(dict.fromkeys(first.dropped + second.dropped)),
        inputs=tuple(dict.fromkeys(first.inputs + second.inputs)),
    )
