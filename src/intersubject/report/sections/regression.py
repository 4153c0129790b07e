"""The people, or the pairs, behind each term of a model."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from intersubject.plotting.covariates import plot_scatter
from intersubject.report.blocks import Plot, Section
from intersubject.results.bundle import Results
from intersubject.results.edges import Edges
from intersubject.results.records.regression import Coefficient, Regression

_MOST_PLOTS = 8


def sections(results: Results) -> Iterator[Section]:
    if not isinstance(results.question, Regression):
        return
    points, plots = results.tables["examples"], []
    each = max(_MOST_PLOTS // len(results.tests), 1)
    # One line through a product of two terms would mislead.
    for term, edges in (item for item in results.tests.items() if ":" not in item[0]):
        tests = list(points[points["term"] == term].groupby("test", sort=False))
        shown = tests[: min(max(edges.n_significant, 1), each)]
        plots += [_plot(edges, str(name), own) for name, own in shown]
    text = (
        "These tests have each term's smallest p-values, so they flatter its effect. Other terms "
        "are not taken out of the points or of the line."
    )
    yield Section("scatters", "Behind the findings", [text, *plots[: 2 * _MOST_PLOTS]])


def _plot(edges: Edges, name: str, points: pd.DataFrame) -> Plot:
    record = edges.record
    assert isinstance(record, Coefficient)
    x, y = points["predictor"].to_numpy(float), points["value"].to_numpy(float)
    ticks = ["different", "same"] if record.kind == "same" else record.levels[::-1]
    if "[" in record.term and ticks:
        ticks = ["the others", record.levels[0]]
    scale = "Fisher's z" if record.of_pairs else "the subject's value"
    labels = record.term, f"{record.measure_name} ({scale})"
    who = "A point is a subject." if record.kind == "subjects" else "Points are a sample of pairs."
    verdict = "" if edges.n_significant else " It is not significant."
    rises = points["predictor"].corr(points["value"]) > 0
    alt = f"In {name}, {record.measure_name} {'rises' if rises else 'falls'} with {record.term}."
    draw = partial(plot_scatter, x, y, labels=labels, ticks=ticks)
    return Plot(
        f"{record.term}: {name}", who + verdict, alt + verdict, draw, margins=(0.85, 0.55, 0.2, 0.2)
    )
