"""The points behind a term's clearest tests, for the report to draw."""

from typing import Any

import numpy as np
import pandas as pd

from intersubject.arrays import Floats
from intersubject.inference.second_level.design import Predictors
from intersubject.pipeline.measures import Measure, clearest_tests
from intersubject.results.edges import Edges
from intersubject.results.records.measures import N_SHOWN
from intersubject.study.terms import Column

_MOST_POINTS = 1500
_FEW_VALUES = 10


def scatters(
    column: Column,
    edges: Edges,
    predictors: Predictors,
    source: Measure,
    values: Any,
    means: Floats,
) -> list[pd.DataFrame]:
    """Return the points behind a term's clearest tests: subjects, or a sample of the pairs."""
    shown, frames = clearest_tests(edges, N_SHOWN), []
    predictors = predictors.among(source.order)
    people = np.array(source.study.subjects)[source.order]
    for test, name in zip(shown, source.test_names(shown), strict=True):
        if column.kind == "subjects":
            who, x, y = people, predictors.subjects[:, column.position], means[test]
        else:
            first, second = np.triu_indices(len(people), 1)
            x = predictors.pairs[column.position - predictors.subjects.shape[1]][first, second]
            kept = _sample(x)
            first, second, x = first[kept], second[kept], x[kept]
            who = np.strings.add(np.strings.add(people[first], " – "), people[second])
            y = values.one(*(axis[test] for axis in source.index))[first, second]
        frames.append(
            pd.DataFrame(
                {"term": column.name, "test": name, "who": who, "predictor": x, "value": y}
            )
        )
    return frames


def _sample(x: Floats) -> Any:
    """Return positions of some values, among which a rare one, such as being twins, survives."""
    order = np.random.default_rng(0).permutation(len(x))
    if len(levels := np.unique(x)) > _FEW_VALUES:
        return order[:_MOST_POINTS]
    return np.concatenate(
        [order[x[order] == level][: _MOST_POINTS // len(levels)] for level in levels]
    )
