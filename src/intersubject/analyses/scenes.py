"""Which edges does each scene or condition have?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from intersubject.arrays import Flags, Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.run import linked_nodes
from intersubject.parallel import parallel_map
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.conditional import conditional_graphs
from intersubject.pipeline.design import design_of
from intersubject.pipeline.families import as_one_family
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.prepare import Prepared, prepare
from intersubject.results.edges import Edges
from intersubject.results.records.contrasts import Scenes
from intersubject.study.events import event_table, scene_rows
from intersubject.study.study import Dropped
from intersubject.thresholds.conditional import FEWEST_SCENE_ROWS, HAEMODYNAMIC_DELAY
from intersubject.whitening.subset import select, standardised


def analyze_scenes(
    subjects: Any,
    events: Any,
    column: str = "trial_type",
    *,
    delay: float = HAEMODYNAMIC_DELAY,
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
    """Test the edges in each scene, or condition, of a recording.

    The error rate covers all scenes together. To ask whether two differ, use `contrast_conditions`.
    The options from `mask` on are those of `as_study`. `tr` is needed unless the files give it.

    Args:
        subjects: Two subjects or a group, as in `analyze`.
        events: A BIDS events table (a path or DataFrame) for each run, or a folder of them.
        column: The column whose values name the scenes.
        delay: Seconds by which the signal follows the events. Use 0 for EEG or MEG.
        fdr: The false discovery rate at which tests are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        The whole recording's `edges`, each scene's in `tests["scene:NAME"]`, and the tables
        `scenes`, which says why any was not tested, and `scene_degrees`.

    Raises:
        InputError: If the recordings or the events cannot be used.
        NoValidTestError: If no scene can be tested.

    Examples:
        >>> import intersubject as isa, pandas as pd
        >>> subjects = isa.simulate.fmri_subjects(n_subjects=4, n_regions=20).subjects
        >>> events = pd.DataFrame({"onset": [0, 600], "duration": 600, "trial_type": ["a", "b"]})
        >>> isa.analyze_scenes(subjects, events, tr=2).tests["scene:b"].pvalue.shape
        (20, 20)
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, study = Rates.of(fdr, fwer), inputs.study(subjects)
    study, table = event_table(study, events, column)
    moments = scene_rows(study, table, delay)
    prepared = prepare(study, design_of(study))
    whole, fit = conditional_graphs(prepared, rates)
    linked = linked_nodes(fit.statistics, replace(whole, fwer=None).n_significant)
    sizes, found = zip(
        *parallel_map(_test_scene, moments.values(), prepared, linked, rates), strict=True
    )
    outcomes = dict(zip(moments, found, strict=True))
    reasons = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    if len(reasons) == len(outcomes):
        longest = max(moments, key=lambda name: moments[name].sum())
        raise NoValidTestError(
            f"no level of {column} can be tested (the longest, {longest}: {reasons[longest]}); "
            "group the events by a coarser column"
        )
    graphs = {name: outcome for name, outcome in outcomes.items() if name not in reasons}
    tests = as_one_family("scene", graphs)
    scenes = {
        "scene": list(moments),
        "rows": sizes,
        "tested": [name in graphs for name in moments],
        "reason": [reasons.get(name) for name in moments],
        "n_significant": [tests[f"scene:{n}"].n_significant if n in graphs else 0 for n in moments],
    }
    degrees = pd.concat(
        {n: tests[f"scene:{n}"].degree() for n in graphs}, names=["scene", "region"]
    )
    untested = (Dropped("scene", name, reason) for name, reason in reasons.items())
    return conclude(
        replace(study, dropped=(*study.dropped, *untested)),
        whole,
        Scenes(column=column, delay=float(delay)),
        tests=tests,
        tables={"scenes": pd.DataFrame(scenes), "scene_degrees": degrees.reset_index()}
        | prepared.tables(),
    )


def _test_scene(
    moments: Flags, whole: Prepared, linked: Indices, rates: Rates
) -> tuple[int, Edges | str]:
    """Return a scene's independent rows, and its edges or the reason why it has none."""
    rows = select(whole.rows, moments)
    if rows.dof < FEWEST_SCENE_ROWS:
        return rows.dof, f"too short: {rows.dof} independent rows of the {FEWEST_SCENE_ROWS} needed"
    try:
        return rows.dof, conditional_graphs(
            replace(whole, rows=standardised(rows)), rates, linked
        ).edges
    except NoValidTestError as error:
        return rows.dof, str(error)
