"""Synchrony during two kinds of event, and the mean response around events."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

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
        The columns, their intervals' degrees of freedom, and condition × subject × test means.
    """
    first, second = conditions
    course = first / first.sum() - second / second.sum()
    designs = rotations.rotated(course, n_resamples, seed)
    moments, values = [], []
    for group in synchrony.groups(data, run_lengths):
        moments.append(np.stack(parallel_map(_contrast, designs, group, synchrony), axis=1))
        values.append([synchrony.of_subjects(group, np.flatnonzero(rows)) for rows in conditions])
    likeness = designs @ course / (course @ course)
    estimates, variances = np.concatenate(moments, axis=2)
    tests = rotations.rotation_test(estimates, variances, likeness)
    return *tests, np.concatenate(values, axis=2)


def event_responses(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    onsets: Sequence[Indices],
    lags: Indices,
    n_resamples: int,
    seed: int,
) -> rotations.Columns:
    """Test the mean z-score at each lag after each condition's onsets, against random onsets.

    Rotations would not do, since a rotation by one row is the next lag. Returns one family of flat
    condition × lag × region columns.
    """
    random, blocks = np.random.default_rng(seed), []
    designs = [_locked_rows(own, lags, run_lengths, n_resamples, random) for own in onsets]
    for group in Synchrony().groups(data, run_lengths):
        moments = np.stack(parallel_map(_responses, zip(*designs, strict=True), _padded(group)), 1)
        crowding = np.repeat(_crowding(group, onsets), len(lags)).astype(np.float32)
        moments[0, 1:] *= np.sqrt(crowding)[:, None]
        moments[1, 1:] *= crowding[:, None]
        blocks.append(moments)
    estimates, variances = np.concatenate(blocks, axis=3).reshape(2, n_resamples, -1)
    return rotations.rotation_test(estimates, variances, np.eye(1, n_resamples)[0])[0]


def _contrast(design: Floats, group: Group, synchrony: Synchrony) -> Floats:
    difference = synchrony.of_subjects(group, np.flatnonzero(design > 0))
    difference -= synchrony.of_subjects(group, np.flatnonzero(design < 0))
    return rotations.mean_and_variance(difference, paired=True)


def _locked_rows(
    onsets: Indices,
    lags: Indices,
    run_lengths: Sequence[int],
    count: int,
    random: np.random.Generator,
) -> Indices:
    """Return draw × lag × event rows, the real ones first, with −1 where a lag leaves the run."""
    n_rows, ends = sum(run_lengths), np.cumsum([0, *run_lengths])
    shifts = random.integers(n_rows, size=(count, 1, len(onsets)))
    shifts[0] = 0
    rows = onsets + lags[:, None]
    inside = np.searchsorted(ends, rows, "right") == np.searchsorted(ends, onsets, "right")
    return np.where(inside, (rows + shifts) % n_rows, -1)


def _crowding(group: Group, onsets: Sequence[Indices]) -> list[float]:
    """Return the variance of a mean over each kind's onsets, relative to random ones.

    It is Σ ρ(s − t) / n over all n² pairs of onsets, for the group's autocorrelation ρ.
    """
    mean = np.nan_to_num(rotations.defined_mean(group.scores))
    power = np.abs(fft.rfft(mean, axis=0)) ** 2
    likeness = fft.irfft((power / np.maximum(power.sum(axis=0), 1e-30)).sum(axis=1), len(mean))
    return [likeness[own[:, None] - own].sum() / (len(own) * likeness[0]) for own in onsets]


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
