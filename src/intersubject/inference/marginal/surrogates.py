"""Time-shift and phase-randomisation tests of ISC and ISFC.

The sum over pairs of subjects is the square of the sum over subjects, less each subject's own
square, which no surrogate changes. So a surrogate costs one sum over subjects, and a batch of
them is a matrix product at each frequency. A subject's regions all move together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.marginal import spectra
from intersubject.inference.marginal.group import Group, region_blocks
from intersubject.inference.marginal.tails import Outcome, Tally, normal_score
from intersubject.parallel import parallel_map

BATCH = 25
_PHASES = 256


@dataclass(frozen=True)
class Surrogates:
    """How to draw surrogates: by shifting each run circularly, or else with random phases."""

    shift: bool
    run_lengths: Sequence[int]
    n_resamples: int
    seed: int

    def turns(self, start: int, n_subjects: int) -> np.ndarray:
        """Return the frequency × surrogate × subject phase factors of the batch at `start`."""
        random = np.random.default_rng([self.seed, start])
        shape = (min(BATCH, self.n_resamples - start), n_subjects)
        runs = []
        for n_rows in self.run_lengths:
            cycles, levels = spectra.frequencies(n_rows), n_rows if self.shift else _PHASES
            if self.shift:
                steps = np.multiply.outer(cycles, random.integers(n_rows, size=shape)) % n_rows
            else:
                steps = random.integers(_PHASES, size=(len(cycles), *shape), dtype=np.uint8)
            runs.append(np.exp(2j * np.pi * np.arange(levels) / levels).astype(np.complex64)[steps])
        return np.concatenate(runs)


def isc_test(data: Sequence[Floats], surrogates: Surrogates) -> Outcome:
    """Test each region, a block of regions at a time."""
    (n_rows, width), runs = data[0].shape, surrogates.run_lengths
    overlap = spectra.overlap(data, runs)
    parts = []
    for columns in region_blocks(width, max(len(data), BATCH) * n_rows):
        near = spectra.coefficients(Group.of(data, runs, columns), runs)
        own = (np.abs(near) ** 2).sum(axis=(0, 1), dtype=float)
        moments = spectra.isc_moments(near)
        parts.append(_test(near, None, None, own, moments, overlap, surrogates))
    return Outcome.over_tests(parts)


def isfc_test(
    data: Sequence[Floats], targets: Sequence[Floats] | None, tests: Indices, surrogates: Surrogates
) -> Outcome:
    """Test the entries of the ISFC matrix whose flat positions are `tests`."""
    runs = surrogates.run_lengths
    near = spectra.coefficients(Group.of(data, runs), runs)
    far = None if targets is None else spectra.coefficients(Group.of(targets, runs), runs)
    sides = (near, near if far is None else far)
    moments = [moment.ravel()[tests] for moment in spectra.isfc_moments(*sides)]
    own = spectra.inner(*sides).ravel()[tests]
    return _test(near, far, tests, own, moments, spectra.overlap(data, runs), surrogates)


def _test(
    near: np.ndarray,
    far: np.ndarray | None,
    tests: Indices | None,
    own: Floats,
    moments: Sequence[Floats],
    overlap: float,
    surrogates: Surrogates,
) -> Outcome:
    deviation, skewness, kurtosis = moments
    in_place = np.ones((len(near), 1, near.shape[1]), np.complex64)
    observed = (_squares(in_place, near, far, tests)[0] - own) / deviation / np.sqrt(overlap)
    shared = (surrogates, near, far, tests, own, deviation, observed)
    tallies = parallel_map(_tally, range(0, surrogates.n_resamples, BATCH), *shared)
    zscore = normal_score(observed, skewness, kurtosis)
    return Outcome(observed, zscore, Tally.over_resamples(tallies), np.full_like(zscore, np.nan))


def _tally(
    start: int,
    surrogates: Surrogates,
    near: np.ndarray,
    far: np.ndarray | None,
    tests: Indices | None,
    own: Floats,
    deviation: Floats,
    observed: Floats,
) -> Tally:
    squares = _squares(surrogates.turns(start, near.shape[1]), near, far, tests)
    return Tally.of((squares - own) / deviation, observed)


def _squares(
    turns: np.ndarray, near: np.ndarray, far: np.ndarray | None, tests: Indices | None
) -> Floats:
    """Return surrogate × test products of the sums over subjects; for ISC, `tests` is None."""
    sums = turns @ near
    if tests is None:
        parts = sums.view(np.float32)
        squares = np.einsum("fbj,fbj->bj", parts, parts)
        return squares[:, ::2] + squares[:, 1::2]
    far_sums = None if far is None else turns @ far
    squares = np.empty((turns.shape[1], len(tests)), np.float32)
    for draw in range(len(squares)):
        first = _real(sums[:, draw])
        second = first if far_sums is None else _real(far_sums[:, draw])
        squares[draw] = (first.T @ second).ravel()[tests]
    return squares


def _real(sums: np.ndarray) -> Floats:
    return np.concatenate([sums.real, sums.imag])
