"""When does synchrony depart from its average, and does it follow the stimulus?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from intersubject.analyses.correlation.measures import placed_windows
from intersubject.errors import InputError, NoValidTestError, check_count
from intersubject.inference.marginal import windows as tests
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import Measure, clearest_tests
from intersubject.results.record import Record
from intersubject.results.records.measures import N_SHOWN
from intersubject.results.records.timing import Departures, Following, SlidingWindows
from intersubject.study.time_course import time_course
from intersubject.thresholds.marginal import FEWEST_RESAMPLES, FEWEST_WINDOWS, RESAMPLES


def window_test(
    subjects: Any,
    window: int,
    *,
    follows: Any = None,
    column: str | None = None,
    delay: float = 0.0,
    step: int | None = None,
    measure: str = "isc",
    n_resamples: int = RESAMPLES,
    seed: int = 0,
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = True,
    keep_lines: bool = False,
) -> Analysis:
    """Test when synchrony departs from its average or, with `follows`, whether it follows that.

    Synchrony is the mean correlation of all pairs of subjects in a sliding window. The options from
    `mask` on are those of `as_study`.

    Args:
        subjects: As for `isc`.
        window: Rows in a window.
        follows: A time course, such as a rating of suspense: one value a row, as a sequence, a
            table or a file. For one run, a table may give the seconds of its values as `onset`.
        column: That table's column, if it has several.
        delay: Seconds by which the signal follows the time course.
        step: Rows between the windows' starts. The default is half a window.
        measure: "isc", "isfc" or "networks" (mean ISFC between networks).
        n_resamples: Surrogates of the recordings, or of the time course.
        seed: Seeds them.
        fdr: The false discovery rate over all windows and regions.
        fwer: A family-wise error rate to use instead.

    Returns:
        `edges` has each window's departure along a last axis, `start`, or with `follows` one slope
        a test. `arrays["windows"]` is window × test, and `tables["windows"]` places its rows.

    Examples:
        >>> import numpy as np
        >>> import intersubject as isa
        >>> rng = np.random.default_rng(0)
        >>> suspense = np.repeat(rng.random(20), 30)
        >>> film = rng.normal(size=(600, 8)) * np.c_[suspense, np.full((600, 7), 0.5)]
        >>> subjects = list(film + rng.normal(size=(10, 600, 8)))
        >>> isa.window_test(subjects, 20, follows=suspense).edges.pvalue.argmin().item()
        0

    References:
        Prichard and Theiler (1994), Physical Review Letters 73, 951–954.
    """
    check_count("n_resamples", n_resamples, FEWEST_RESAMPLES)
    check_count("seed", seed, 0)
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    check_count("window", window, 2)
    step = window // 2 if step is None else step
    when = placed_windows(study, window, step)
    if sum(length // window for length in study.run_lengths) < FEWEST_WINDOWS:
        raise NoValidTestError(
            f"fewer than {FEWEST_WINDOWS} windows of {window} rows fit in the recording; use a "
            "shorter window"
        )
    rows = when["start"].to_numpy()[:, None] + np.arange(window)
    if follows is not None:
        study, course, name = time_course(study, follows, column, delay)
        when["course"] = course[rows].mean(axis=1)
        if np.ptp(when["course"]) <= 1e-9 * np.abs(course).max():
            raise InputError(f"{name} has the same mean in every window; use a shorter window")
    elif column is not None or delay:
        raise InputError("column and delay describe a time course; give one as follows")

    source = Measure.of(study, measure)
    given = source.data, study.run_lengths, source.synchrony, rows
    facts: dict[str, Any] = {"measure": measure, "n_subjects": len(study.subjects)}
    facts |= {"n_resamples": int(n_resamples), "seed": int(seed)}
    held = 6 * n_resamples if follows is None else 3 * len(study.subjects)
    require_memory(4 * held * len(rows) * len(source.index[0]), f"Testing {len(rows)} windows")
    if follows is None:
        columns, values = tests.departures(*given, n_resamples, seed)
        record: Record = Departures(**facts)
        edges = source.edges(columns, record, rates, axes={"start": when["start"].tolist()})
    else:
        columns, dof, values = tests.following(*given, course, n_resamples, seed)
        record = Following(**facts, course=name, population=source.about_population)
        edges = source.edges(columns, record, rates, dof)

    shown = clearest_tests(edges, N_SHOWN)
    examples = when.merge(pd.DataFrame({"test": source.test_names(shown)}), how="cross")
    examples["correlation"] = values[:, shown].ravel()
    if follows is None:
        passed = edges.significant[source.index].T
        when["n_significant"], examples["significant"] = (
            passed.sum(axis=1),
            passed[:, shown].ravel(),
        )
    question = SlidingWindows(window=int(window), step=int(step), delay=float(delay))
    tables = {"windows": when, "examples": examples}
    return source.conclude(edges, question, tables, {"windows": values})
