"""Time-shift and phase-randomisation tests of ISC and ISFC.

The sum over pairs of subjects is the square of the sum over subjects, less each subject's own
square, which no surrogate changes. So a surrogate costs one sum over subjects, and a batch of
them is a matrix product at each frequency. A subject's regions all move together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True, eq=False)
class _Statistic:
    """The sum over pairs of subjects, in place, with what a surrogate needs to be compared with it.

    Attributes:
        near: Frequency × subject × region coefficients.
        far: Those of the targets, if there are any.
        tests: The flat positions of the ISFC entries that are tested, or None for ISC.
        own: The sum of subjects' own squares.
        deviation: The standard deviation of the surrogates.
        inflation: The variance in place over theirs, from signals that single regions share.
        observed: The standardised statistic.
        zscore: Its normal quantile.
    """

    near: np.ndarray
    far: np.ndarray | None
    tests: Indices | None
    own: Floats
    deviation: Floats
    inflation: Floats
    observed: Floats
    zscore: Floats

    @classmethod
    def of(
        cls, near: np.ndarray, far: np.ndarray | None, tests: Indices | None, overlap: float
    ) -> Self:
        if tests is None:
            parts = near.reshape(-1, near.shape[2]).view(np.float32)
            # Each series has norm 1, or is missing.
            own = np.einsum("fj,fj->j", parts, parts).reshape(-1, 2).sum(axis=1).round()
            deviation, skewness, kurtosis = spectra.isc_moments(near)
            inflation = np.ones_like(deviation)
        else:
            sides = (near, near if far is None else far)
            own = spectra.inner(*sides).ravel()[tests]
            deviation, skewness, kurtosis = (m.ravel()[tests] for m in spectra.isfc_moments(*sides))
            gain = spectra.shared_variance(*sides, overlap)
            if far is None:
                # For a region with itself, sharing nothing is the null.
                np.fill_diagonal(gain, 0)
            inflation = 1 + gain.ravel()[tests] / deviation**2
        in_place = np.ones((len(near), 1, near.shape[1]), np.complex64)
        observed = (_squares(in_place, near, far, tests)[0] - own) / deviation
        observed /= np.sqrt(overlap * inflation)
        zscore = normal_score(observed, skewness, kurtosis)
        return cls(near, far, tests, own, deviation, inflation, observed, zscore)


def isc_test(data: Sequence[Floats], surrogates: Surrogates) -> Outcome:
    """Test each region, a block of regions at a time."""
    statistics = _isc_statistics(data, surrogates.run_lengths)
    return Outcome.over_tests([_test(statistic, surrogates) for statistic in statistics])


def isfc_test(
    data: Sequence[Floats], targets: Sequence[Floats] | None, tests: Indices, surrogates: Surrogates
) -> Outcome:
    """Test the entries of the ISFC matrix whose flat positions are `tests`."""
    return _test(_isfc_statistic(data, targets, tests, surrogates.run_lengths), surrogates)


def isc_zscores(data: Sequence[Floats], run_lengths: Sequence[int]) -> Floats:
    """Return each region's z from the surrogates' moments alone, without drawing any."""
    return np.concatenate([statistic.zscore for statistic in _isc_statistics(data, run_lengths)])


def isfc_zscores(
    data: Sequence[Floats], targets: Sequence[Floats], run_lengths: Sequence[int]
) -> Floats:
    """Return the region × target z from the surrogates' moments alone, without drawing any."""
    tests = np.arange(data[0].shape[1] * targets[0].shape[1])
    return _isfc_statistic(data, targets, tests, run_lengths).zscore.reshape(data[0].shape[1], -1)


def isfc_limits(
    data: Sequence[Floats],
    targets: Sequence[Floats] | None,
    tests: Indices,
    run_lengths: Sequence[int],
) -> Floats:
    """Return the largest |z| that each entry of ISFC may claim, where regions share signals."""
    statistic = _isfc_statistic(data, targets, tests, run_lengths)
    return np.where(statistic.inflation > 1, np.abs(statistic.zscore), np.inf)


def _isc_statistics(data: Sequence[Floats], runs: Sequence[int]) -> Iterator[_Statistic]:
    (n_rows, width), overlap = data[0].shape, spectra.overlap(data, runs)
    for columns in region_blocks(width, max(len(data), BATCH) * n_rows):
        near = spectra.coefficients(Group.of(data, runs, columns), runs)
        yield _Statistic.of(near, None, None, overlap)


def _isfc_statistic(
    data: Sequence[Floats], targets: Sequence[Floats] | None, tests: Indices, runs: Sequence[int]
) -> _Statistic:
    near = spectra.coefficients(Group.of(data, runs), runs)
    far = None if targets is None else spectra.coefficients(Group.of(targets, runs), runs)
    return _Statistic.of(near, far, tests, spectra.overlap(data, runs))


def _test(statistic: _Statistic, surrogates: Surrogates) -> Outcome:
    tallies = parallel_map(_tally, range(0, surrogates.n_resamples, BATCH), surrogates, statistic)
    stderr = np.full_like(statistic.zscore, np.nan)
    return Outcome(statistic.observed, statistic.zscore, Tally.over_resamples(tallies), stderr)


def _tally(start: int, surrogates: Surrogates, statistic: _Statistic) -> Tally:
    turns = surrogates.turns(start, statistic.near.shape[1])
    squares = _squares(turns, statistic.near, statistic.far, statistic.tests)
    return Tally.of((squares - statistic.own) / statistic.deviation, statistic.observed)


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
