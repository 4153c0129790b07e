"""Edges between the two roles of interacting pairs, at one lag or over many."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.parallel import parallel_map
from intersubject.pipeline.analysis import Analysis
from intersubject.pipeline.dyads.gathering import Values, band_tests, searched, values_table
from intersubject.pipeline.dyads.options import (
    lag_rows,
    scanned_lags,
    signals,
)
from intersubject.pipeline.dyads.partners import require_room
from intersubject.pipeline.dyads.reading import as_dyads
from intersubject.pipeline.dyads.tests import DyadTests, scan_one, shared_test
from intersubject.pipeline.families import as_one_family
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.results.records.partners import VALUE_COLUMNS
from intersubject.study.dyads import UNNAMED_ROLES


def analyze_dyads(
    dyads: Any,
    *,
    band: Any = None,
    measure: str | None = None,
    lag: float = 0,
    lag_unit: str = "rows",
    population: bool | None = None,
    re_pair: bool = True,
    roles: Sequence[str] = UNNAMED_ROLES,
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
    """Test which edges between two roles are specific to partners, beyond what strangers share.

    The options from `mask` on are those of `as_study`. They apply to each dyad.

    Args:
        dyads: One dyad, or a list or a mapping by name of dyads. A dyad is a pair `(a, b)` as
            `as_study` takes it, or one recording that holds both people. Dyads may differ in
            length, and roles in their regions. Nobody may be in two dyads. Two lists are two
            dyads, so give one pair with several runs as `[(runs_a, runs_b)]`; two recordings are
            one pair, so give two that each hold both people as `[(first,), (second,)]`.
        band: Two frequencies in Hz, or a list or a mapping by name of such bands.
        measure: "coherence" (the default with a band), which finds coupling at any phase;
            "envelope", the correlation of the band's amplitudes; or "correlation".
        lag: How far the second role follows the first: `a[t]` is tested with `b[t + lag]`.
        lag_unit: "rows" or "seconds".
        population: Whether to judge edges by how they vary between dyads. By default they are if
            there are six or more, and otherwise the tests are about these dyads alone.
        re_pair: Whether to take out what re-paired dyads (three or more) and re-paired trials
            (five or more) show too. Without that, an edge may come from a shared task.
        roles: Names for the two roles. In a recording of both people, they may be the prefixes
            or suffixes of their channels, or their columns.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.

    Returns:
        `edges`, with a row for each region of the first role and a column for each of the second;
        `tests["shared"]`, what strangers share too; and `tables["dyad_values"]`. With several
        bands, `edges` has each edge in its strongest `band`, and `tests["band:NAME"]` each graph.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa
        >>> dyads = isa.simulate.eeg_dyads(3, coupling=0.3, phase=90)
        >>> edges = isa.analyze_dyads(dyads, tr=1 / 125, band=(8, 12)).edges
        >>> int(edges.head(1)["phase_degrees"].round(-1).abs().item())
        90

    References:
        Hoeffding W (1951). A combinatorial central limit theorem. Annals of Mathematical
        Statistics 22(4), 558–566.
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, pairs = Rates.of(fdr, fwer), as_dyads(dyads, roles, inputs)
    bands, rows = signals(band, measure, pairs.tr), lag_rows(lag, lag_unit, pairs)
    require_room(pairs, len(bands), "An analysis of dyads")
    plan = DyadTests.of(pairs, rates, population, re_pair)
    found = {name: plan.at(rows, plan.filtered(signal)) for name, signal in bands.items()}
    graphs = {name: part.edges for name, part in found.items()}
    edges, tables = searched("band", graphs), {}
    values = [
        Values(part.values, list(pairs.studies), {"band": name} if name else {})
        for name, part in found.items()
        if part.values is not None
    ]
    if values:
        column = VALUE_COLUMNS[next(iter(bands.values())).measure]
        tables["dyad_values"] = values_table(values, edges, column)
    question = replace(plan.question(bands), lag=rows)
    return plan.conclude(edges, question, band_tests(graphs) | shared_test("band", found), tables)


def scan_lags(
    dyads: Any,
    lags: float | slice | Iterable[float],
    *,
    band: Any = None,
    measure: str | None = None,
    lag_unit: str = "rows",
    population: bool | None = None,
    re_pair: bool = True,
    roles: Sequence[str] = UNNAMED_ROLES,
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

    The other options are those of `analyze_dyads`, with at most one band.

    Args:
        dyads: As in `analyze_dyads`.
        lags: The lags, a number n for all from −n to n, or `slice(first, last)` with both ends.
            At a positive lag the second role follows the first.

    Returns:
        `edges` at each edge's strongest `lag` in rows, with a p-value and an interval that allow
        for that choice; every lag's graph in `tests["lag:N"]`; `tests["shared"]`; and the table
        `lags`.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.

    Examples:
        >>> import intersubject as isa
        >>> dyads = [(a[5:], b[:-5]) for a, b in isa.simulate.fnirs_dyads(6, coupling=2)]
        >>> scan = isa.scan_lags(dyads, [-2, -1, 0, 1, 2], lag_unit="seconds", tr=0.2)
        >>> scan.edges.head(1)["lag_seconds"].item()
        1.0
    """
    inputs = Inputs(mask, trim, confounds, tr, region_info, names, match_regions, keep_lines)
    rates, pairs = Rates.of(fdr, fwer), as_dyads(dyads, roles, inputs)
    bands = signals(band, measure, pairs.tr)
    signal, *others = bands.values()
    if others:
        raise InputError("a scan of lags takes one band; scan each band by itself")
    rows = scanned_lags(lags, lag_unit, pairs, signal)
    require_room(pairs, len(rows), "An analysis of dyads")
    plan = DyadTests.of(pairs, rates, population, re_pair)
    found = dict(zip(rows, parallel_map(scan_one, rows, plan, plan.filtered(signal)), strict=True))
    graphs = {lag: part.edges for lag, part in found.items()}
    edges, tests = searched("lag", graphs), as_one_family("lag", graphs)
    table = pd.DataFrame({"lag": rows, "n_significant": [t.n_significant for t in tests.values()]})
    table["max_z"] = [np.nanmax(np.abs(test.statistics.zscore)) for test in tests.values()]
    if pairs.tr:
        table.insert(1, "lag_seconds", table["lag"] * pairs.tr)
        extra = edges.statistics.extra | {"lag_seconds": edges.statistics.extra["lag"] * pairs.tr}
        edges = replace(edges, statistics=replace(edges.statistics, extra=extra))
    question = replace(plan.question(bands), lags=rows)
    return plan.conclude(edges, question, tests | shared_test("lag", found), {"lags": table})
