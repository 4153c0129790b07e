"""Pair subjects' runs by name, and their rows by ID or by time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.io.recording import Recording
from intersubject.study.regions import natural_key
from intersubject.study.study import Dropped
from intersubject.wording import first_few

Runs = Mapping[str, Sequence[Recording]]


def pair_runs(subjects: Runs, *, may_drop_subjects: bool) -> tuple[Runs, list[Dropped]]:
    """Keep the named runs that everyone has, in order. Runs without names pair by position.

    Where it loses less, and is allowed, a subject who lacks runs is left out instead of the runs.
    """
    if any(run.run is None for runs in subjects.values() for run in runs):
        return subjects, []
    named = {subject: {str(run.run): run for run in runs} for subject, runs in subjects.items()}
    for subject, runs in subjects.items():
        if twice := [run.source for run in runs if named[subject][str(run.run)] is not run]:
            raise InputError(f"{twice[0]}: {subject} has another run of the same name or onset")
    owned = {subject: frozenset(runs) for subject, runs in named.items()}

    def having(runs: frozenset[str]) -> list[str]:
        return [subject for subject in subjects if runs <= owned[subject]]

    choices = {frozenset.intersection(*owned.values())}
    if may_drop_subjects:
        choices |= {runs for runs in owned.values() if len(having(runs)) > max(1, len(owned) / 2)}
    shared = max(
        choices, key=lambda runs: (len(runs) * len(having(runs)), -len(runs), sorted(runs))
    )
    if not shared:
        listed = first_few(
            (
                f"{name}: {first_few(sorted(runs, key=natural_key), 3)}"
                for name, runs in owned.items()
            ),
            3,
        )
        raise InputError(
            f"no run or epoch is common to all subjects ({listed}); runs are paired by their "
            "names and epochs by their onsets, so the same stimulus must have the same one"
        )
    kept = having(shared)
    dropped = [
        Dropped(
            "subject",
            subject,
            f"lacks {first_few(sorted(shared - owned[subject], key=natural_key))}",
        )
        for subject in sorted(set(subjects) - set(kept))
    ]
    for run in sorted(frozenset().union(*(owned[name] for name in kept)) - shared, key=natural_key):
        lacking = sorted(subject for subject in kept if run not in owned[subject])
        dropped.append(Dropped("run", run, f"missing in {first_few(lacking)}"))
    order = sorted(shared, key=natural_key)
    return {name: _without_overlap([named[name][run] for run in order]) for name in kept}, dropped


def _without_overlap(runs: list[Recording]) -> list[Recording]:
    """Censor samples that an earlier epoch holds too, so that no moment counts twice."""
    for index, (earlier, run) in enumerate(pairwise(runs.copy()), 1):
        if run.start is None or earlier.start is None or not run.tr or run.start < earlier.start:
            continue
        if (repeated := len(earlier.values) - round((run.start - earlier.start) / run.tr)) > 0:
            values = run.values.copy()
            values[:repeated] = np.nan
            runs[index] = replace(run, values=values)
    return runs


def pair_rows(subjects: Runs) -> tuple[Runs, list[Dropped]]:
    """Make each row of a run the same sample, or the same moment, for everyone."""
    name, model = next(iter(subjects.items()))
    for other, runs in subjects.items():
        if len(runs) != len(model):
            raise InputError(
                f"{other} has {len(runs)} run(s) but {name} has {len(model)}; give every subject "
                "the same runs"
            )
    dropped: list[Dropped] = []
    paired = [_pair(list(runs), dropped) for runs in zip(*subjects.values(), strict=True)]
    return dict(zip(subjects, zip(*paired, strict=True), strict=True)), dropped


def _pair(runs: list[Recording], dropped: list[Dropped]) -> list[Recording]:
    if any(run.ids is not None for run in runs):
        runs = _by_id(runs, dropped)
    elif any(run.clock is not None and not _is_regular(run.clock) for run in runs):
        runs = _by_clock(runs)
    shortest = min(len(run.values) for run in runs)
    runs = [_without_closing_blanks(run, shortest) for run in runs]
    _require_equal_lengths(runs)
    return runs


def _by_id(runs: list[Recording], dropped: list[Dropped]) -> list[Recording]:
    labelled = [run for run in runs if run.ids is not None]
    if len({run.ids for run in labelled}) == 1:
        return runs
    if bare := [run for run in runs if run.ids is None]:
        raise InputError(
            f"{bare[0].source} has no ID column, so its rows cannot be matched; add one"
        )
    rows = [{name: row for row, name in enumerate(run.ids or ())} for run in runs]
    for run, row in zip(runs, rows, strict=True):
        if len(row) < len(run.values) or "" in row:
            repeated = Counter(run.ids).most_common(1)[0][0]
            cause = "a row has no ID" if "" in row else f"the ID {repeated!r} is on several rows"
            raise InputError(f"{run.source}: {cause}; give each row its own")
    shared = sorted(set(rows[0]).intersection(*rows), key=natural_key)
    if not shared:
        raise InputError(
            f"{first_few(run.source for run in runs)} have no IDs in common "
            f"({first_few(rows[0], 2)} against "
            f"{first_few(rows[-1], 2)}); correct them, or name the ID column with --id-column"
        )
    for run, row in zip(runs, rows, strict=True):
        if unmatched := sorted(row.keys() - set(shared), key=natural_key):
            dropped.append(
                Dropped("rows", run.source, f"no match for the IDs {first_few(unmatched)}")
            )
    return [
        replace(run, values=run.values[[row[name] for name in shared]])
        for run, row in zip(runs, rows, strict=True)
    ]


def _is_regular(clock: Floats) -> bool:
    steps = np.diff(clock)
    return not steps.size or bool(steps.max() < 1.75 * steps.min())


def _by_clock(runs: list[Recording]) -> list[Recording]:
    """Where a time or index column shows that rows were deleted or reordered, put them back."""
    clocks = [run.clock for run in runs if run.clock is not None]
    if len(clocks) == len(runs) and all(np.array_equal(clock, clocks[0]) for clock in clocks):
        return runs
    step = min(np.median(np.diff(np.sort(clock))) for clock in clocks if len(clock) > 1)
    start, end = min(clock.min() for clock in clocks), max(clock.max() for clock in clocks)
    placed = []
    for run in runs:
        # A shorter run that counts on without a gap may have been renumbered after losing rows.
        if run.clock is None or (_is_regular(run.clock) and run.clock[-1] < end - step / 2):
            placed.append(run)
            continue
        with np.errstate(all="ignore"):
            position = (run.clock - start) / step
            rows, length = position.round(), np.round((end - start) / step) + 1
            fits = np.abs(position - rows).max() < 0.25 and length <= 4 * len(rows)
        if not fits or len(np.unique(rows)) < len(rows):
            raise InputError(
                f"{run.source}: its time or index column is uneven and differs from the others', "
                "so rows cannot be paired; keep censored time points as rows of NaN, or for "
                "samples name the ID column with --id-column"
            )
        values = np.full((int(length), run.values.shape[1]), np.nan, run.values.dtype)
        values[rows.astype(int)] = run.values
        placed.append(replace(run, values=values))
    return placed


def _without_closing_blanks(run: Recording, length: int) -> Recording:
    """Spreadsheets save empty rows below a table. Cutting them moves no other row."""
    if len(run.values) == length or not set(range(length, len(run.values))) <= set(run.blank_rows):
        return run
    return replace(run, values=run.values[:length])


def _require_equal_lengths(runs: list[Recording]) -> None:
    usual = Counter(len(run.values) for run in runs).most_common(1)[0][0]
    model = next(run for run in runs if len(run.values) == usual)
    for run in runs:
        if len(run.values) == usual:
            continue
        longer = max(run, model, key=lambda recording: len(recording.values))
        if run.values.shape == model.values.shape[::-1]:
            fix = "one seems transposed, and rows must be time points (see --orientation)"
        elif longer.blank_rows:
            fix = (
                f"{len(longer.blank_rows)} empty row(s) count as censored time points, so remove "
                "any that are only spacing"
            )
        else:
            fix = (
                "rows must be the same moments for everyone, so keep censored time points as rows "
                "of NaN and cut all to the same stretch of the stimulus"
            )
        raise InputError(
            f"unequal lengths: {run.source} has {len(run.values)} rows but {model.source} has "
            f"{usual}; {fix}"
        )
