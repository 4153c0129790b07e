"""The subjects or the time courses behind contrasts of synchrony, windows and responses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from intersubject.plotting.courses import MOST_KINDS, plot_responses, plot_windows
from intersubject.plotting.covariates import plot_paired
from intersubject.report.blocks import HALF, Plot, Section
from intersubject.results.bundle import Results
from intersubject.results.records.measures import N_SHOWN, OfMeasure
from intersubject.results.records.synchrony import SynchronyConditions, TaskContrast
from intersubject.results.records.timing import Following, Response, SlidingWindows


def sections(results: Results) -> Iterator[Section]:
    record, question = results.edges.record, results.question
    if not isinstance(record, OfMeasure):
        return
    if isinstance(question, SynchronyConditions):
        plots = [_paired(record, name, own) for name, own in _examples(results)]
    elif isinstance(question, SlidingWindows):
        tr = results.summary["tr"]
        plots = [_windows(record, question, tr, name, own) for name, own in _examples(results)]
    elif isinstance(record, Response):
        frame = results.edges.to_frame()
        plots = [
            _responses(name, frame[frame["region"] == name])
            for name in frame["region"].unique()[:N_SHOWN]
        ]
    else:
        return
    text = "These tests have the smallest p-values, so they flatter the effect."
    if not results.edges.n_significant:
        text += " None of them is significant."
    yield Section("examples", "Behind the findings", [text, *plots])


def _examples(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    return (
        (str(name), own) for name, own in results.tables["examples"].groupby("test", sort=False)
    )


def _paired(record: OfMeasure, name: str, subjects: pd.DataFrame) -> Plot:
    values = subjects[["first", "second"]].to_numpy(float)
    higher = int((values[:, 0] > values[:, 1]).sum())
    alt = f"{higher} of {len(values)} subjects are higher in {record.between[0]}."
    label = f"pairwise {record.measure_name}" + " (Fisher's z)" * isinstance(record, TaskContrast)
    draw = partial(plot_paired, values, conditions=record.between, label=label)
    return Plot(name, "A thin line is a subject, and the thick one their mean.", alt, draw)


def _windows(
    record: OfMeasure, question: SlidingWindows, tr: float | None, name: str, windows: pd.DataFrame
) -> Plot:
    windows = windows.assign(time=(windows["start"] + (question.window - 1) / 2) * (tr or 1))
    unit = "seconds" if tr else "rows"
    peak = windows["time"].iloc[np.nanargmax(windows["correlation"])]
    alt = f"{record.measure_name} in {name} is highest at {peak:.0f} {unit}."
    course = record.course if isinstance(record, Following) else ""
    caption = f"The dashed line is {course}." if course else "Dots mark significant departures."
    labels = f"the middle of the window ({unit})", f"pairwise {record.measure_name}"
    draw = partial(plot_windows, windows, labels=labels, course=course)
    return Plot(name, caption, alt, draw, margins=(0.7, 0.55, 0.7 if course else 0.2, 0.2))


def _responses(name: str, responses: pd.DataFrame) -> Plot:
    top, kinds = responses.iloc[0], responses["event"].unique()[:MOST_KINDS]
    alt = f"The clearest is {top['response']:.2f}, {top['seconds']:g} s after {top['event']}."
    draw = partial(plot_responses, responses[responses["event"].isin(kinds)])
    caption = "Bands are 95% intervals, and dots mark significant times."
    return Plot(name, caption, alt, draw, (HALF, 3.2), (0.7, 0.55, 0.2, 0.5))
