"""How does each region respond around an event?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intersubject.arrays import Indices
from intersubject.errors import InputError, NoValidTestError, check_count
from intersubject.inference.marginal import events as tests
from intersubject.memory import require_memory
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.measures import Measure
from intersubject.results.bundle import Question
from intersubject.results.records.timing import Response
from intersubject.study.events import event_table
from intersubject.study.study import Dropped, Study
from intersubject.thresholds.marginal import FEWEST_EVENTS, FEWEST_RESAMPLES, RESAMPLES


def event_responses(
    subjects: Any,
    events: Any,
    column: str = "trial_type",
    *,
    span: tuple[float, float] = (0.0, 16.0),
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
    """Average each region's z-scored signal around events, and test it against other moments.

    The options from `mask` on are those of `as_study`.

    Args:
        subjects: As for `isc`.
        events: Events tables, as in `analyze_scenes`. Only the onsets are used.
        column: The events' column that names their kinds. A kind needs three events.
        span: The first and the last time, in seconds from the onset.
        n_resamples: Sets of random onsets to compare with.
        seed: Seeds them.
        fdr: The false discovery rate over all regions, kinds and times.
        fwer: A family-wise error rate to use instead.

    Returns:
        In `edges`, region × kind × time. `edges.statistics.axes` labels the last two.

    Examples:
        >>> import numpy as np, pandas as pd
        >>> import intersubject as isa
        >>> subjects = np.random.default_rng(0).normal(size=(6, 300, 5))
        >>> onsets = np.array([20, 55, 130, 170, 260])
        >>> subjects[:, onsets + 4, 0] += 2
        >>> events = pd.DataFrame({"onset": onsets, "duration": 1, "trial_type": "bang"})
        >>> isa.event_responses(list(subjects), events, tr=1).edges.head(1)[["event", "seconds"]]
          event  seconds
        0  bang      4.0
    """
    check_count("n_resamples", n_resamples, FEWEST_RESAMPLES)
    check_count("seed", seed, 0)
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates = Rates.of(fdr, fwer)
    study, onsets = _onsets(inputs.study(subjects), events, column)
    assert study.tr is not None
    if np.shape(span) != (2,) or not 0 <= span[1] - span[0] < max(study.run_lengths) * study.tr:
        raise InputError(
            f"span must be a first and a last second within a run's length, not {span}"
        )
    lags = np.arange(round(span[0] / study.tr), round(span[1] / study.tr) + 1)

    source = Measure.of(study, "isc")
    require_memory(32 * n_resamples * len(onsets) * len(lags) * len(source.labels), "The responses")
    columns = tests.event_responses(
        source.data, study.run_lengths, list(onsets.values()), lags, n_resamples, seed
    )
    record = Response(
        n_subjects=len(study.subjects),
        population=source.about_population,
        n_events={name: len(rows) for name, rows in onsets.items()},
        n_resamples=int(n_resamples),
        seed=int(seed),
    )
    axes = {"event": list(onsets), "seconds": (lags * float(study.tr)).round(6).tolist()}
    edges = source.edges(columns, record, rates, axes=axes)
    return source.conclude(edges, Question(analysis="responses"), {})


def _onsets(study: Study, events: Any, column: str) -> tuple[Study, dict[str, Indices]]:
    """Return the rows nearest to the onsets of each kind of event that has enough of them."""
    study, table = event_table(study, events, column)
    lengths, rows = np.array(study.run_lengths), (table["onset"] / study.tr).round().astype(int)
    inside = (rows >= 0) & (rows < lengths[table["run"]])
    rows += (np.cumsum(lengths) - lengths)[table["run"]]
    kinds = {
        name: np.unique(rows[inside & (table["label"] == name)])
        for name in sorted(set(table["label"]))
    }
    onsets = {name: own for name, own in kinds.items() if len(own) >= FEWEST_EVENTS}
    if not onsets:
        raise NoValidTestError(
            f"no value of {column} has {FEWEST_EVENTS} events; choose another column"
        )
    dropped = [
        Dropped("scene", n, f"fewer than {FEWEST_EVENTS} events") for n in kinds if n not in onsets
    ]
    dropped += [
        Dropped("scene", f"{name} at {onset:g} s", "its onset is outside the rows that were kept")
        for name, onset in table.loc[~inside, ["label", "onset"]].to_numpy()
    ]
    return replace(study, dropped=(*study.dropped, *dropped)), onsets
