"""A second level over many tests, in any of which some subjects may have no value."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.second_level import spaces
from intersubject.inference.second_level.design import Predictors
from intersubject.inference.second_level.model import Fit, Model, Parts
from intersubject.parallel import parallel_map
from intersubject.thresholds.regression import FEWEST_PEOPLE, NOISE_PRIOR_TESTS

_SUBJECT_VALUES_AT_ONCE = 2**20


class PairValues(Protocol):
    """A first level that has a value for each test and pair of subjects."""

    def blocks(self) -> Sequence[Any]:
        """Name blocks of tests that are small enough to hold, in the order of the tests."""

    def matrices(self, block: Any) -> Floats:
        """Return test × subject × subject values: symmetric, with a zero diagonal, or NaN."""


class _Piece(NamedTuple):
    """Those tests of a block that have the same people."""

    people: Flags
    tests: Indices
    parts: Parts
    noise: Floats


def regress_pairs(values: PairValues, predictors: Predictors) -> tuple[Fit, Floats]:
    """Fit the crossed model to every test. Also return test × subject means over partners."""
    model = Model.of(predictors)
    means, pieces = zip(
        *parallel_map(_of_pairs, values.blocks(), values, predictors, model), strict=True
    )
    return _test(pieces, list(map(len, means)), predictors, model), np.concatenate(means)


def regress_subjects(values: Floats, predictors: Predictors) -> Fit:
    """Regress test × subject values on the columns of subjects, for every test."""
    model = Model.of(predictors)
    blocks = np.array_split(values, 1 + values.size // _SUBJECT_VALUES_AT_ONCE)
    pieces = parallel_map(_of_subjects, blocks, predictors, model)
    return _test(pieces, list(map(len, blocks)), predictors, model)


def complete_parts(matrices: Floats, fewest: int) -> list[tuple[Flags, Indices, Floats]]:
    """Split a block into tests that have the same people, each with a value for all their pairs.

    Returns:
        The people, the tests' positions and their matrices, wherever there are `fewest` people.
    """
    missing = np.isnan(matrices)
    if not missing.any() and matrices.shape[1] >= fewest:
        return [(np.ones(matrices.shape[1], bool), np.arange(len(matrices)), matrices)]
    # Leaving out whoever lacks the most partners keeps the most people.
    lacking = missing.sum(axis=2)
    people = np.ones(lacking.shape, bool)
    while (rows := np.flatnonzero(lacking.max(axis=1) > 0)).size:
        worst = lacking[rows].argmax(axis=1)
        people[rows, worst] = False
        lacking[rows] = (lacking[rows] - missing[rows, worst]) * people[rows]
    return [
        (who, tests, matrices[np.ix_(tests, who, who)]) for who, tests in _patterns(people, fewest)
    ]


def _patterns(people: Flags, fewest: int) -> list[tuple[Flags, Indices]]:
    tests = defaultdict(list)
    for test, row in enumerate(people):
        tests[row.tobytes()].append(test)
    found = [(people[rows[0]], np.array(rows)) for rows in tests.values()]
    return [(who, rows) for who, rows in found if who.sum() >= fewest]


def _among(people: Flags, predictors: Predictors, whole: Model) -> Model:
    return whole if people.all() else Model.of(predictors.among(people))


def _of_pairs(
    block: Any, values: PairValues, predictors: Predictors, whole: Model
) -> tuple[Floats, list[_Piece]]:
    matrices = values.matrices(block)
    means, pieces = np.full(matrices.shape[:2], np.nan, np.float32), []
    for people, tests, part in complete_parts(matrices, FEWEST_PEOPLE):
        model, own = _among(people, predictors, whole), spaces.subject_means(part)
        means[np.ix_(tests, people)] = own
        pieces.append(_Piece(people, tests, model.of_pairs(part, own), model.subjects.noise(own)))
    return means, pieces


def _of_subjects(values: Floats, predictors: Predictors, whole: Model) -> list[_Piece]:
    pieces = []
    for people, tests in _patterns(~np.isnan(values), FEWEST_PEOPLE):
        model, own = _among(people, predictors, whole), values[np.ix_(tests, people)].astype(float)
        own -= own.mean(axis=1, keepdims=True)
        pieces.append(_Piece(people, tests, model.of_subjects(own), model.subjects.noise(own)))
    return pieces


def _test(
    blocks: Sequence[list[_Piece]], sizes: list[int], predictors: Predictors, whole: Model
) -> Fit:
    """Learn how noisy each subject is from all the tests, and then finish each of them."""
    noise, count = np.full((2, len(predictors.subjects)), float(NOISE_PRIOR_TESTS))
    alike = defaultdict(list)
    for start, pieces in zip(np.cumsum([0, *sizes[:-1]]), blocks, strict=True):
        for piece in pieces:
            noise[piece.people] += piece.noise
            count[piece.people] += len(piece.tests)
            alike[piece.people.tobytes()].append(piece._replace(tests=start + piece.tests))
    fit = np.full((len(Fit._fields), sum(sizes), predictors.n_columns), np.nan)
    for pieces in alike.values():
        people, tests = pieces[0].people, np.concatenate([piece.tests for piece in pieces])
        parts = Parts(*np.concatenate([piece.parts for piece in pieces], axis=1))
        fit[:, tests] = _among(people, predictors, whole).test(parts, (noise / count)[people])
    return Fit(*fit)
