"""Edge tests for a pair and for a group."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from intersubject.analyses.prepare import Prepared, prepare
from intersubject.errors import InputError, check_choice
from intersubject.inference.chord.options import ChordOptions
from intersubject.inference.conditional.flips import MOST_FLIPS
from intersubject.inference.conditional.run import Conditional, conditional_test
from intersubject.inference.statistics import MOST_STORED
from intersubject.memory import require_memory
from intersubject.results.edges import Edges, check_rate
from intersubject.study.gather import as_study
from intersubject.study.study import Study

METHODS = ("conditional", "untangle-and-chord")


class EdgeTest(NamedTuple):
    """Named edges, with the rows and the conditional test, if any, that gave them."""

    edges: Edges
    prepared: Prepared
    conditional: Conditional | None


def infer_edges(
    X: Any,
    Y: Any,
    method: str = "conditional",
    *,
    independent: bool = False,
    fdr: float = 0.05,
    fwer: float | None = None,
    chord: ChordOptions | None = None,
    **recordings: Any,
) -> Edges:
    """Test every edge between the regions of two subjects, given all their other regions.

    Args:
        X: One subject, time × region, or a list of such runs. A row of NaN is censored.
        Y: The other, with the same time points and any regions.
        method: `"conditional"`, or the paper's `"untangle-and-chord"`.
        independent: Whether rows are independent samples, not a time series.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.
        chord: Settings for untangle and chord.
        **recordings: `mask`, `trim` and `confounds`, as in `as_study`.

    Returns:
        Edges of shape (regions of X, regions of Y).

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    recordings.setdefault("match_regions", False)
    study = as_study({"X": X, "Y": Y}, **recordings)
    return edge_test(study, False, method, independent, fdr, fwer, chord).edges


def infer_group_edges(
    subjects: Any,
    *,
    independent: bool = False,
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Edges:
    """Test every edge that a group shares: between half of its subjects and the other half.

    The result is the average over all ways to split, so it is symmetric and does not depend on
    the subjects' order.

    Args:
        subjects: One time × region array or DataFrame a subject, or anything `as_study` takes.
        independent: Whether rows are independent samples, not a time series.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.
        **recordings: `mask`, `trim` and `confounds`, as in `as_study`.

    Returns:
        Symmetric edges, in which `kind` gives each significant edge's class.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    study = as_study(subjects, **recordings)
    return edge_test(study, True, "conditional", independent, fdr, fwer, None).edges


def edge_test(
    study: Study,
    group: bool,
    method: str,
    independent: bool,
    fdr: float,
    fwer: float | None,
    chord: ChordOptions | None,
) -> EdgeTest:
    """Check the settings, then test the edges of a study."""
    check_rate("fdr", fdr)
    check_rate("fwer", fwer)
    check_choice("method", method, METHODS)
    if method == "conditional" and chord is not None:
        raise InputError("chord= needs method='untangle-and-chord'")
    if group and method != "conditional":
        raise InputError(f"{method} tests two subjects; a group needs the conditional method")
    if group and len(set(study.regions)) > 1:
        raise InputError("a group's subjects must have the same regions; match them by name")
    require_memory(_working_memory(study, group), "Testing the edges")
    prepared = prepare(study, group=group, independent=independent, weighted=method == METHODS[0])
    if method != "conditional":
        from intersubject.inference.chord.test import untangle_and_chord

        x, y = (prepared.rows.without_nuisance(side).astype(float) for side in prepared.rows.data)
        statistics = untangle_and_chord(x, y, chord or ChordOptions())
        return EdgeTest(prepared.label(statistics, method, fdr, fwer), prepared, None)

    conditional = conditional_test(prepared.rows, group=group, fdr=fdr)
    sides = np.split(conditional.screened.tested.collinear, [len(prepared.columns[0])])
    collinear = prepared.names(0, np.flatnonzero(sides[0]))
    collinear += prepared.names(-1, np.flatnonzero(sides[1]))
    details = conditional.statistics.details | {"collinear": collinear}
    statistics = replace(conditional.statistics, details=details)
    edges = prepared.label(statistics, "group-conditional" if group else method, fdr, fwer)
    return EdgeTest(edges, prepared, conditional)


def _working_memory(study: Study, group: bool) -> float:
    cells = sum(subject.size for subject in study.data)
    first, second = len(study.regions[0]), len(study.regions[-1])
    if not group:
        return 60 * cells + 250 * min(first * second, 2 * MOST_STORED)
    flipped = MOST_FLIPS * study.data[0].size
    return 16 * cells + 8 * flipped + 8 * first**2 * (len(study.data) + MOST_FLIPS + 40)
