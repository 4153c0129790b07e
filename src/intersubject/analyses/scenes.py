"""One graph for each scene or condition."""

from dataclasses import replace
from typing import Any

import pandas as pd

from intersubject.analyses.analysis import Analysis
from intersubject.analyses.edges import edge_test
from intersubject.arrays import Flags, Indices
from intersubject.errors import NoValidTestError
from intersubject.inference.conditional.run import conditional_test, linked_nodes
from intersubject.inference.statistics import Statistics
from intersubject.parallel import parallel_map
from intersubject.results.edges import Edges
from intersubject.study.design import scene_moments
from intersubject.study.gather import as_study
from intersubject.study.study import Dropped
from intersubject.whitening.subset import select, standardised
from intersubject.whitening.table import Rows

FEWEST_SCENE_ROWS = 40
DELAY = 4.0


def analyze_scenes(
    subjects: Any,
    events: Any,
    column: str = "trial_type",
    *,
    delay: float = DELAY,
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Analysis:
    """Test the edges in each scene, or condition, of a recording.

    The error rate covers all scenes together. To ask whether two differ, use `contrast_conditions`.

    Args:
        subjects: Two subjects or a group, as in `analyze`.
        events: A BIDS events table (a path or DataFrame) for each run, or a folder of them.
        column: The column whose values name the scenes.
        delay: Seconds by which the signal follows the events. Use 0 for EEG or MEG.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.
        **recordings: Options of `as_study`. `tr` is needed unless the files give it.

    Returns:
        The whole recording's `edges`, each scene's in `tests["scene:NAME"]`, and the tables
        `scenes`, which says why any was not tested, and `scene_degrees`.

    Raises:
        InputError: If the recordings or the events cannot be used.
        NoValidTestError: If no scene can be tested.
    """
    study = as_study(subjects, **recordings)
    moments, files = scene_moments(study, events, column, delay)
    group = len(study.subjects) > 2
    whole, prepared, test = edge_test(study, group, "conditional", False, fdr, fwer, None)
    assert test is not None
    linked = linked_nodes(test.statistics, replace(whole, fwer=None).n_significant)
    outcomes = parallel_map(_test_scene, moments.values(), prepared.rows, linked, group, fdr)
    sizes, reasons, graphs = {}, {}, {}
    for name, (size, outcome) in zip(moments, outcomes, strict=True):
        sizes[name] = size
        if isinstance(outcome, str):
            reasons[name] = outcome
        else:
            graphs[name] = prepared.label(outcome, whole.method, fdr, fwer)
    if not graphs:
        longest = max(sizes, key=sizes.__getitem__)
        raise NoValidTestError(
            f"no level of {column} can be tested (the longest, {longest}: {reasons[longest]}); "
            "group the events by a coarser column"
        )
    graphs = as_one_family(graphs)
    scenes = pd.DataFrame(
        {
            "scene": list(moments),
            "rows": list(sizes.values()),
            "tested": [name in graphs for name in moments],
            "reason": [reasons.get(name) for name in moments],
            "n_significant": [graphs[n].n_significant if n in graphs else 0 for n in moments],
        }
    )
    degrees = pd.concat(
        {n: edges.degree() for n, edges in graphs.items()}, names=["scene", "region"]
    )
    return Analysis.from_test(
        whole,
        replace(study, inputs=(*study.inputs, *files)),
        {"column": column, "delay": float(delay)},
        analysis="scenes",
        dropped=tuple(Dropped("scene", name, reason) for name, reason in reasons.items()),
        tests={f"scene:{name}": edges for name, edges in graphs.items()},
        tables={"scenes": scenes, "scene_degrees": degrees.reset_index()},
    )


def as_one_family(graphs: dict[str, Edges]) -> dict[str, Edges]:
    """Adjust each graph for the tests of all, so that the error rate holds across them."""
    n_tests = sum(edges.statistics.n_tests for edges in graphs.values())
    return {
        name: replace(edges, statistics=replace(edges.statistics, n_tests=n_tests))
        for name, edges in graphs.items()
    }


def _test_scene(
    moments: Flags, whole: Rows, linked: Indices, group: bool, fdr: float
) -> tuple[int, Statistics | str]:
    """Return a scene's independent rows, and its statistics or the reason why it has none."""
    rows = select(whole, moments)
    if rows.dof < FEWEST_SCENE_ROWS:
        return rows.dof, f"too short: {rows.dof} independent rows of the {FEWEST_SCENE_ROWS} needed"
    try:
        found = conditional_test(standardised(rows), group=group, fdr=fdr, linked=linked).statistics
    except NoValidTestError as error:
        return rows.dof, str(error)
    return rows.dof, replace(found, details=found.details | {"rows": rows.counts})
