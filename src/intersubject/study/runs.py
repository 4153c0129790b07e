"""Pair subjects' runs by name, and their epochs by onset or by number."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from intersubject.errors import InputError
from intersubject.io.ledger import Dropped
from intersubject.io.names import natural_key
from intersubject.io.recording import Recording
from intersubject.thresholds.reading import MIN_SHARED_EPOCHS, ONSET_JITTER
from intersubject.wording import first_few

Runs = Mapping[str, Sequence[Recording]]

_BY_NUMBER = "to pair epochs by their number instead, pass --match-rows order (match_rows='order')"


def pair_runs(
    subjects: Runs, match_rows: str | None, *, may_drop_subjects: bool
) -> tuple[Runs, list[Dropped]]:
    """Keep the named runs that everyone has, in order. Runs without names pair by position."""
    everyone = [run for runs in subjects.values() for run in runs]
    if any(run.run is None for run in everyone):
        return subjects, []
    epochs = all(run.epoch for run in everyone)
    if epochs and (match_rows == "order" or (not match_rows and _on_own_clocks(subjects))):
        subjects = {name: list(map(_numbered, runs)) for name, runs in subjects.items()}
    named = {subject: {str(run.run): run for run in runs} for subject, runs in subjects.items()}
    for subject, runs in subjects.items():
        if twice := [run.source for run in runs if named[subject][str(run.run)] is not run]:
            raise InputError(f"{twice[0]}: {subject} has another run of the same name or onset")
    kept, order, dropped = shared_runs(named, may_drop_subjects=may_drop_subjects, epochs=epochs)
    paired = {name: _without_overlap([named[name][run] for run in order]) for name in kept}
    if epochs and not match_rows:
        _require_same_epochs(paired, min(len(named[name]) for name in kept))
    return paired, dropped


def shared_runs(
    subjects: Mapping[str, Collection[str]], *, may_drop_subjects: bool, epochs: bool = False
) -> tuple[list[str], list[str], list[Dropped]]:
    """The subjects to keep, the runs that they all have, and entries for the rest.

    Where it loses less, and is allowed, a subject who lacks runs is left out instead of the runs.
    """
    owned = {subject: frozenset(runs) for subject, runs in subjects.items()}

    def having(runs: frozenset[str]) -> list[str]:
        return [subject for subject in subjects if runs <= owned[subject]]

    choices = {frozenset.intersection(*owned.values())}
    if may_drop_subjects:
        choices |= {own for own in set(owned.values()) if len(having(own)) > max(1, len(owned) / 2)}
    shared = max(
        choices, key=lambda runs: (len(runs) * len(having(runs)), -len(runs), sorted(runs))
    )
    if not shared:
        each = (
            f"{name}: {first_few(sorted(own, key=natural_key), 3)}" for name, own in owned.items()
        )
        fix = (
            f"epochs are paired by their onsets; {_BY_NUMBER}"
            if epochs
            else "give the same stimulus the same run name"
        )
        raise InputError(f"no run or epoch is common to all subjects ({first_few(each, 3)}); {fix}")
    kept = having(shared)
    dropped = [
        Dropped(
            "subject", name, f"lacks {first_few(sorted(shared - owned[name], key=natural_key))}"
        )
        for name in sorted(set(subjects) - set(kept))
    ]
    for run in sorted(frozenset().union(*(owned[name] for name in kept)) - shared, key=natural_key):
        lacking = sorted(subject for subject in kept if run not in owned[subject])
        dropped.append(Dropped("run", run, f"missing in {first_few(lacking)}"))
    return kept, sorted(shared, key=natural_key), dropped


def _numbered(run: Recording) -> Recording:
    """Name an epoch by its place among the events, which dropping others does not change."""
    assert run.epoch is not None
    return replace(
        run, run=f"{str(run.run).removesuffix(run.epoch.name)}epoch {run.epoch.number + 1}"
    )


def _on_own_clocks(subjects: Runs) -> bool:
    """Whether subjects have the same list of events, but for when their recordings began.

    MNE counts samples from the start of acquisition, even once a recording is cropped.
    """
    epochs = [run.epoch for runs in subjects.values() for run in runs if run.epoch]
    if any(epoch.start is None for epoch in epochs):
        return True
    sessions = {epoch.session for epoch in epochs}
    if len(sessions) == 1 and None not in sessions:
        return False
    # For each file's place among a subject's, and each subject, the onsets by epoch number.
    files: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    counts, step = defaultdict(set), 0.0
    for name, runs in subjects.items():
        for run in runs:
            if run.epoch and run.epoch.start is not None:
                file, step = str(run.run).removesuffix(run.epoch.name), run.tr or 0
                files[file][name][run.epoch.number] = run.epoch.start
                counts[file].add(run.epoch.n_events)
    moved = False
    for file, onsets in files.items():
        model = max(onsets.values(), key=len)
        for own in onsets.values():
            offsets = [own[number] - model[number] for number in own.keys() & model.keys()]
            if len(offsets) < 2 or len(counts[file]) > 1 or np.ptp(offsets) > ONSET_JITTER * step:
                return False
            moved |= any(offsets)
    return moved


def _require_same_epochs(paired: Runs, fewest: int) -> None:
    """Refuse epochs whose onsets agree only by chance, or whose events do not."""
    model, *others = paired.values()
    if len(model) < MIN_SHARED_EPOCHS * fewest and len(model) < 3:
        raise InputError(
            f"only {len(model)} of at least {fewest} epochs have the same onsets for everyone, so "
            f"the recordings seem not to share a clock; {_BY_NUMBER}"
        )
    theirs = [run.epoch.event for run in model if run.epoch]
    for runs in others:
        own = [run.epoch.event for run in runs if run.epoch]
        # Two roles may have words of their own for the same moments.
        if own != theirs and set(own) == set(theirs):
            at = next(index for index, event in enumerate(own) if event != theirs[index])
            raise InputError(
                f"{model[at].source} is of the event {theirs[at]!r} but {runs[at].source} of "
                f"{own[at]!r}; select one event's epochs, or pass --match-rows time "
                "(match_rows='time') if they are the same moments"
            )


def _without_overlap(runs: list[Recording]) -> list[Recording]:
    """Censor samples that an earlier epoch holds too, so that no moment counts twice."""
    for index, (earlier, run) in enumerate(pairwise(runs.copy()), 1):
        before, start = (one.epoch.start if one.epoch else None for one in (earlier, run))
        if start is None or before is None or not run.tr or start < before:
            continue
        if (repeated := len(earlier.values) - round((start - before) / run.tr)) > 0:
            values = run.values.copy()
            values[:repeated] = np.nan
            runs[index] = replace(run, values=values)
    return runs
