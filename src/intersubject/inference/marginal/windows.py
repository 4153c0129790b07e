"""Tests of synchrony in sliding windows: when it departs from its average, and what it follows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from intersubject.arrays import Floats, Indices, run_slices
from intersubject.inference.marginal import rotations, spectra
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.synchrony import Synchrony
from intersubject.parallel import parallel_map

_TESTS_AT_ONCE = 256


def departures(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    synchrony: Synchrony,
    windows: Indices,
    n_resamples: int,
    seed: int,
) -> tuple[rotations.Columns, Floats]:
    """Test each window's mean pairwise correlation, less the mean over windows, as one family.

    A surrogate gives all subjects and regions the same random phases (Prichard and Theiler, 1994,
    Physical Review Letters 73, 951). That keeps every spectrum and all synchrony, but spreads the
    synchrony evenly over time. `windows` is window × row.

    Returns:
        Flat window × test columns, and the window × test correlations.
    """
    blocks = []
    for group in synchrony.groups(data, run_lengths):
        filled = np.nan_to_num(group.scores)
        runs = [fft.rfft(filled[:, rows], axis=1) for rows in run_slices(run_lengths)]
        shared = group, runs, run_lengths, synchrony, windows, seed
        blocks.append(parallel_map(_surrogate, range(n_resamples), *shared))
    values = np.concatenate(blocks, axis=2)
    real = values[0].copy()
    values -= rotations.defined_mean(values.swapaxes(0, 1))[:, None]
    flat = values.reshape(n_resamples, -1)
    columns = {"estimate": flat[0].astype(float), "stderr": flat[1:].std(axis=0).astype(float)}
    return columns | rotations.pooled_test(flat), real


def following(
    data: Sequence[Floats],
    run_lengths: Sequence[int],
    synchrony: Synchrony,
    windows: Indices,
    course: Floats,
    n_resamples: int,
    seed: int,
) -> tuple[rotations.Columns, float, Floats]:
    """Test the slope of windows' mean pairwise correlation on the mean of `course` in them.

    Returns:
        The tests' columns, their intervals' degrees of freedom, and the window × test correlations.
    """
    courses = rotations.look_alikes(course, n_resamples, seed)
    designs = np.array([own[windows].mean(axis=1) for own in courses])
    designs -= designs.mean(axis=1, keepdims=True)
    # Windows weigh the ends of runs less, so the courses differ in spread. Give each the real one.
    norms = np.linalg.norm(designs, axis=1, keepdims=True)
    weights = designs / (np.where(norms > 0, norms, np.nan) * norms[0])
    moments, real = [], []
    for group in synchrony.groups(data, run_lengths):
        values = np.array(parallel_map(_of_subjects, windows, group, synchrony))
        real.append(rotations.defined_mean(values.swapaxes(0, 1)))
        blocks = np.array_split(values, 1 + values.shape[2] // _TESTS_AT_ONCE, axis=2)
        moments += parallel_map(_slopes, blocks, weights.astype(np.float32))
    likeness = np.nan_to_num(weights @ designs[0])
    estimates, variances = np.concatenate(moments, axis=2)
    tests = rotations.rotation_test(estimates, variances, likeness)
    return *tests, np.concatenate(real, axis=1)


def _surrogate(
    draw: int,
    group: Group,
    runs: list[np.ndarray],
    run_lengths: Sequence[int],
    synchrony: Synchrony,
    windows: Indices,
    seed: int,
) -> Floats:
    """Return window × test correlations: the real ones for draw 0, and else a surrogate's."""
    if draw:
        random, series = np.random.default_rng([seed, draw]), []
        for coefficients, n_rows in zip(runs, run_lengths, strict=True):
            turns, cycles = (
                np.ones(coefficients.shape[1], np.complex64),
                spectra.frequencies(n_rows),
            )
            turns[cycles] = np.exp(2j * np.pi * random.random(len(cycles)))
            series.append(fft.irfft(coefficients * turns[:, None], n_rows, axis=1))
        scores = series[0] if len(series) == 1 else np.concatenate(series, axis=1)
        np.copyto(scores, np.nan, where=np.isnan(group.scores))
        group = replace(group, scores=scores)
    return np.array([synchrony.of_group(group, rows) for rows in windows])


def _of_subjects(rows: Indices, group: Group, synchrony: Synchrony) -> Floats:
    return synchrony.of_subjects(group, rows)


def _slopes(values: Floats, weights: Floats) -> Floats:
    """Return the mean slope and its variance over people, given window × subject × test values."""
    usual = rotations.defined_mean(values)
    slopes = np.tensordot(weights, np.nan_to_num(values - usual), 1)
    slopes[:, np.isnan(usual)] = np.nan
    return rotations.mean_and_variance(slopes.swapaxes(0, 1), paired=True)
