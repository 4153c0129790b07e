"""Synchrony during two kinds of event, and the mean response around events."""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.marginal import rotations
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.synchrony import Synchrony
from intersubject.parallel import parallel_map


def event_contrast(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    synchrony: Synchrony,
    conditions: tuple[Flags, Flags],
    n_resamples: int,
    seed: int,
) -> tuple[rotations.Columns, float, Floats]:
    """Test the mean pairwise correlation in the first condition's rows, less that in the second's.

    Returns:
        The tests' columns, their intervals' degrees of freedom, and condition × subject × test means.
    """
    first, second = conditions
    course = first / first.sum() - second / second.sum()
    designs = course[rotations.rearrangements(course, n_resamples, seed)]
    moments, values = [], []
    for group in synchrony.groups(data, run_lengths):
        moments.append(np.stack(parallel_map(_contrast, designs, group, synchrony), axis=1))
        values.append([synchrony.of_subjects(group, np.flatnonzero(rows)) for rows in conditions])
    likeness = designs @ course / (course @ course)
    tests = rotations.rotation_test(*np.concatenate(moments, axis=2), likeness)
    return *tests, np.concatenate(values, axis=2)


def event_responses(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    onsets: Sequence[Indices],
    lags: Indices,
    n_resamples: int,
    seed: int,
) -> tuple[rotations.Columns, float]:
    """Test the mean z-score at each lag after each condition's onsets, as one family.

    Returns:
        Flat condition × lag × region columns, and their intervals' degrees of freedom.
    """
    n_rows = sum(run_lengths)
    designs = [_locked_rows(own, lags, run_lengths, n_resamples, seed) for own in onsets]
    count = len(designs[0])
    moments = [
        np.stack(parallel_map(_responses, zip(*designs, strict=True), _padded(group)), axis=1)
        for group in Synchrony().groups(data, run_lengths)
    ]
    estimates, variances = np.concatenate(moments, axis=3).reshape(2, count, -1)
    # Responses spread over rows, so other moments' share of one is unknown. Intervals leave it in.
    columns = rotations.rotation_test(estimates, variances, np.full(count, 1 / n_rows))[0]
    return columns, min(map(len, onsets)) - 1


def _contrast(design: Floats, group: Group, synchrony: Synchrony) -> Floats:
    difference = synchrony.of_subjects(group, np.flatnonzero(design > 0))
    difference -= synchrony.of_subjects(group, np.flatnonzero(design < 0))
    return rotations.mean_and_variance(difference, paired=True)


def _locked_rows(
    onsets: Indices, lags: Indices, run_lengths: Sequence[int], n_resamples: int, seed: int
) -> Indices:
    """Return rearrangement × lag × event rows, with −1 where a lag leaves the event's run."""
    n_rows, ends = sum(run_lengths), np.cumsum([0, *run_lengths])
    shifts = np.tile(rotations.shifts(n_rows, n_resamples)[:, None], len(onsets))
    if rotations.is_periodic(np.bincount(onsets, minlength=n_rows).astype(float)):
        shifts[1:] = np.random.default_rng(seed).integers(n_rows, size=shifts[1:].shape)
    rows = onsets + lags[:, None]
    inside = np.searchsorted(ends, rows, "right") == np.searchsorted(ends, onsets, "right")
    return np.where(inside, (rows + shifts[:, None]) % n_rows, -1)


def _padded(group: Group) -> Floats:
    """Return time × subject × region scores, with a last row that is missing."""
    return np.pad(group.scores.swapaxes(0, 1), [(0, 1), (0, 0), (0, 0)], constant_values=np.nan)


def _responses(design: Sequence[Indices], scores: Floats) -> Floats:
    """Return two arrays, (condition and lag) × region: the mean response and its squared error."""
    moments = [
        rotations.mean_and_variance(rotations.defined_mean(scores[rows]), paired=False)
        for condition in design
        for rows in condition
    ]
    return np.stack(moments, axis=1)
