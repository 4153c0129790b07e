"""Edges between the two roles of interacting pairs, at one lag or over many."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.dyads import FEWEST_DYADS, across_dyads
from intersubject.memory import require_memory
from intersubject.parallel import parallel_map
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.conditional import conditional_graphs
from intersubject.pipeline.design import DYADS
from intersubject.pipeline.families import as_one_family, strongest
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.prepare import Prepared, prepare
from intersubject.results.edges import Edges
from intersubject.results.records.dyads import PooledDyads
from intersubject.study.dyads import Dyads, as_dyads, at_lag
from intersubject.study.quality import subject_quality
from intersubject.whitening.subset import pool

MOST_LAGS = 501


def analyze_dyads(
    dyads: Any,
    *,
    lag: int = 0,
    population: bool = False,
    roles: Sequence[str] = ("a", "b"),
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = False,
    keep_lines: bool = False,
) -> Analysis:
    """Test the edges between two roles, such as speaker and listener, pooled over dyads.

    The options from `mask` on are those of `as_study`. They apply to each dyad.

    Args:
        dyads: One pair `(a, b)`, or a list or a mapping by name of pairs, each as `as_study` takes
            it. Dyads may differ in length, and roles in their regions. Nobody may be in two dyads.
            Two lists are two dyads, so give one pair with several runs as `[(runs_a, runs_b)]`.
        lag: Rows by which the second role follows the first: `a[t]` is tested with `b[t + lag]`.
        population: Whether to judge edges by how they vary between dyads, of which there must be
            six or more. Otherwise the tests are about these dyads alone.
        roles: Names for the two roles.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        `edges` with a row for each region of the first role, and a column for each of the second.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, pairs = Rates.of(fdr, fwer), as_dyads(dyads, roles, inputs.study)
    _check(pairs, [lag], population)
    edges = _test_lag(lag, pairs, population, rates)
    question = replace(_question(pairs, roles, population), lag=int(lag))
    return conclude(pairs, edges, question, tables={"subjects": _quality(pairs)})


def scan_lags(
    dyads: Any,
    lags: int | Iterable[int],
    *,
    population: bool = False,
    roles: Sequence[str] = ("a", "b"),
    fdr: float | None = 0.05,
    fwer: float | None = None,
    mask: Any = None,
    trim: int = 0,
    confounds: Any = None,
    tr: float | None = None,
    region_info: Any = None,
    names: Sequence[str] | None = None,
    match_regions: bool = False,
    keep_lines: bool = False,
) -> Analysis:
    """Test the edges between two roles at several lags, and allow for the search.

    The options from `mask` on are those of `as_study`. They apply to each dyad.

    Args:
        dyads: As in `analyze_dyads`.
        lags: The lags in rows, or a number n for all from −n to n. At a positive lag the second
            role follows the first.
        population: As in `analyze_dyads`.
        roles: Names for the two roles.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        `edges` at each edge's strongest `lag`, every lag's graph in `tests["lag:N"]`, and the
        table `lags`.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    lags = range(-int(lags), int(lags) + 1) if isinstance(lags, Integral) else lags
    if not isinstance(lags, Iterable):
        raise InputError(f"lags must be whole numbers of rows, not {lags!r}")
    lags = lags if isinstance(lags, range) else list(dict.fromkeys(lags))
    if not 0 < len(lags) <= MOST_LAGS:
        raise InputError(f"a scan takes 1 to {MOST_LAGS} lags, not {len(lags)}")
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, pairs = Rates.of(fdr, fwer), as_dyads(dyads, roles, inputs.study)
    _check(pairs, lags, population)
    lags = sorted(map(int, lags))
    found = dict(zip(lags, parallel_map(_test_lag, lags, pairs, population, rates), strict=True))
    tests = as_one_family("lag", found)
    table = {
        "lag": lags,
        "n_significant": [test.n_significant for test in tests.values()],
        "max_z": [np.nanmax(np.abs(test.statistics.zscore)) for test in tests.values()],
    }
    question = replace(_question(pairs, roles, population), lags=lags)
    tables = {"lags": pd.DataFrame(table), "subjects": _quality(pairs)}
    return conclude(pairs, strongest("lag", found), question, tests=tests, tables=tables)


def _question(dyads: Dyads, roles: Sequence[str], population: bool) -> PooledDyads:
    return PooledDyads(roles=list(roles), n_dyads=len(dyads.studies), population=bool(population))


def _quality(dyads: Dyads) -> pd.DataFrame:
    table = pd.concat(map(subject_quality, dyads.studies)).set_index("subject")
    return (
        table.loc[list(dyads.subjects)].reset_index().rename(columns={"isc": "leave_one_out_isc"})
    )


def _check(dyads: Dyads, lags: Sequence[int], population: bool) -> None:
    DYADS.require_whole_graph(dyads, "An analysis of dyads")
    matched, longest = dyads.studies, min(dyads.run_lengths) // 2
    if bad := [lag for lag in lags if not isinstance(lag, Integral) or abs(lag) > longest]:
        raise InputError(
            f"a lag must be a whole number of rows, at most half the shortest run ({longest}), "
            f"not {bad[0]!r}"
        )
    if population and len(matched) < FEWEST_DYADS:
        raise NoValidTestError(
            f"a test of the population needs {FEWEST_DYADS} dyads, not {len(matched)}"
        )
    cells = sum(side.size for study in matched for side in study.data)
    per_edge = 250 + 100 * len(lags) + 24 * len(matched) * population
    require_memory(90 * cells + per_edge * DYADS.n_edges(dyads), "Testing the dyads")


def _test_lag(lag: int, dyads: Dyads, population: bool, rates: Rates) -> Edges:
    """Whiten each dyad by itself, and test their rows together."""
    each = [prepare(at_lag(study, lag), DYADS) for study in dyads.studies]
    first, second = (
        np.array(sorted(set.intersection(*(set(dyad.columns[side]) for dyad in each))), int)
        for side in range(2)
    )
    if not (first.size and second.size):
        raise InputError("no region is present and varies in every dyad; leave out the worst dyads")
    parts = []
    for dyad in each:
        sides = zip(dyad.rows.data, dyad.columns, (first, second), strict=True)
        data = [values[:, np.isin(own, common)] for values, own, common in sides]
        parts.append(replace(dyad.rows, data=data))
    redundant = tuple(name for dyad in each for name in dyad.redundant)
    prepared = Prepared(dyads, DYADS, pool(parts), (first, second), redundant)
    edges, fit = conditional_graphs(prepared, rates)
    if not population:
        return edges
    statistics = across_dyads(fit.statistics, parts, fit.screened.tested.conditioning)
    return prepared.label(statistics, replace(edges.record, population=True), rates)
