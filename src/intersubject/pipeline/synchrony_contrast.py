"""Does ISC or ISFC differ between two conditions of the same people?"""

import numpy as np
import pandas as pd

from intersubject.arrays import Flags, Floats
from intersubject.errors import NoValidTestError, check_count
from intersubject.inference.marginal.events import event_contrast
from intersubject.inference.marginal.pairs import Difference
from intersubject.inference.second_level.mean import mean_of_pairs
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.inputs import Rates
from intersubject.pipeline.measures import Measure, clearest_tests
from intersubject.results.edges import Edges
from intersubject.results.records.measures import N_SHOWN
from intersubject.results.records.synchrony import EventContrast, SynchronyConditions, TaskContrast
from intersubject.study.conditions import TwoConditions
from intersubject.thresholds.marginal import FEWEST_EVENT_ROWS, FEWEST_EVENTS, FEWEST_RESAMPLES
from intersubject.thresholds.regression import FEWEST_PEOPLE
from intersubject.wording import counted


def contrast_synchrony(
    conditions: TwoConditions, name: str, rates: Rates, n_resamples: int, seed: int
) -> Analysis:
    """Test the measure of this `name` in the first condition, less that in the second."""
    check_count("n_resamples", n_resamples, FEWEST_RESAMPLES)
    check_count("seed", seed, 0)
    measure = Measure.of(conditions.study, name)
    if conditions.column is None:
        edges, values = _of_recordings(measure, conditions, rates)
    else:
        edges, values = _of_events(measure, conditions, rates, n_resamples, seed)
    first, second = map(measure.in_study_order, values)
    shown = clearest_tests(edges, N_SHOWN)
    table = pd.MultiIndex.from_product(
        [measure.study.subjects, measure.test_names(shown)], names=["subject", "test"]
    ).to_frame(index=False)
    table = table.assign(first=first[:, shown].ravel(), second=second[:, shown].ravel())
    question = SynchronyConditions(
        between=list(conditions.names), column=conditions.column, delay=conditions.delay
    )
    arrays = {"subject_values": np.array([first, second], np.float32)}
    return measure.conclude(edges, question, {"examples": table}, arrays)


def _of_recordings(
    measure: Measure, conditions: TwoConditions, rates: Rates
) -> tuple[Edges, Floats]:
    study = measure.study
    if len(study.subjects) < FEWEST_PEOPLE:
        raise NoValidTestError(
            f"comparing two recordings' correlations needs {FEWEST_PEOPLE} people, and there are "
            f"{len(study.subjects)}; contrast the conditional edges instead"
        )
    n_first = int(np.searchsorted(np.cumsum(study.run_lengths), conditions.first.sum())) + 1
    first, second = measure.pairs(slice(n_first)), measure.pairs(slice(n_first, None))
    longer = first if conditions.first.sum() > conditions.second.sum() else second
    fit, differences = mean_of_pairs(Difference(first, second, longer))
    values = mean_of_pairs(first)[1]
    record = TaskContrast(
        measure=measure.name, n_subjects=len(study.subjects), conditions=list(conditions.names)
    )
    columns, dof = fit.column(0)
    return measure.edges(columns, record, rates, dof), np.array(
        [values.T, (values - differences).T]
    )


def _of_events(
    measure: Measure, conditions: TwoConditions, rates: Rates, n_resamples: int, seed: int
) -> tuple[Edges, Floats]:
    study, rows = measure.study, (conditions.first, conditions.second)
    counts = [_stretches(own, study.run_lengths) for own in rows]
    for name, own, count in zip(conditions.names, rows, counts, strict=True):
        if count < FEWEST_EVENTS or own.sum() < FEWEST_EVENT_ROWS:
            raise NoValidTestError(
                f"the condition {name} has {counted(count, 'event')} with {own.sum()} rows of its "
                f"own, and needs {FEWEST_EVENTS} with {FEWEST_EVENT_ROWS}; to compare two long "
                "stretches as they are, give them as two sets of recordings (versus)"
            )
    held = len(measure.index[0]) * (8 * n_resamples + 12 * len(study.subjects))
    require_memory(4 * held, "The contrast")
    columns, dof, values = event_contrast(
        measure.data, study.run_lengths, measure.synchrony, rows, n_resamples, seed
    )
    record = EventContrast(
        measure=measure.name,
        n_subjects=len(study.subjects),
        conditions=list(conditions.names),
        population=measure.about_population,
        n_events=counts,
        condition_rows=[int(own.sum()) for own in rows],
        n_resamples=int(n_resamples),
        seed=int(seed),
    )
    return measure.edges(columns, record, rates, dof), values


def _stretches(rows: Flags, run_lengths: tuple[int, ...]) -> int:
    runs = np.split(rows.astype(int), np.cumsum(run_lengths)[:-1])
    return int(sum((np.diff(run, prepend=0) > 0).sum() for run in runs))
