"""Edges between the two roles of interacting pairs, at one lag or over many."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from intersubject.analyses.analysis import Analysis
from intersubject.analyses.contrasts import check_whole_graph, common_regions, of_regions
from intersubject.analyses.prepare import Prepared, prepare
from intersubject.analyses.scenes import as_one_family
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.conditional.run import conditional_test
from intersubject.inference.dyads import FEWEST_DYADS, across_dyads, best_lags
from intersubject.memory import require_memory
from intersubject.parallel import parallel_map
from intersubject.results.edges import Edges
from intersubject.study.gather import as_study
from intersubject.study.study import Study
from intersubject.whitening.subset import pool

MOST_LAGS = 501


def analyze_dyads(
    dyads: Any,
    *,
    lag: int = 0,
    population: bool = False,
    roles: Sequence[str] = ("a", "b"),
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Analysis:
    """Test the edges between two roles, such as speaker and listener, pooled over dyads.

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
        **recordings: Options of `as_study`, which apply to each dyad.

    Returns:
        `edges` with a row for each region of the first role, and a column for each of the second.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    studies, whole = _gather(dyads, roles, [lag], population, fdr, fwer, recordings)
    edges = _test_lag(lag, studies, whole, population, fdr, fwer)
    settings = _settings(studies, roles, population) | {"lag": int(lag)}
    return Analysis.from_test(edges, whole, settings, analysis="dyads")


def scan_lags(
    dyads: Any,
    lags: int | Iterable[int],
    *,
    population: bool = False,
    roles: Sequence[str] = ("a", "b"),
    fdr: float = 0.05,
    fwer: float | None = None,
    **recordings: Any,
) -> Analysis:
    """Test the edges between two roles at several lags, and allow for the search.

    Args:
        dyads: As in `analyze_dyads`.
        lags: The lags in rows, or a number n for all from −n to n. At a positive lag the second
            role follows the first.
        population: As in `analyze_dyads`.
        roles: Names for the two roles.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.
        **recordings: Options of `as_study`, which apply to each dyad.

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
    studies, whole = _gather(dyads, roles, lags, population, fdr, fwer, recordings)
    lags = sorted(map(int, lags))
    found = parallel_map(_test_lag, lags, studies, whole, population, fdr, fwer)
    edges = replace(found[0], statistics=best_lags([test.statistics for test in found], lags))
    tests = as_one_family({f"lag:{lag}": test for lag, test in zip(lags, found, strict=True)})
    table = pd.DataFrame(
        {
            "lag": lags,
            "n_significant": [test.n_significant for test in tests.values()],
            "max_z": [np.nanmax(np.abs(test.statistics.columns["zscore"])) for test in found],
        }
    )
    settings = _settings(studies, roles, population) | {"lags": lags}
    return Analysis.from_test(
        edges, whole, settings, analysis="dyads", tests=tests, tables={"lags": table}
    )


def _settings(studies: list[Study], roles: Sequence[str], population: bool) -> dict[str, Any]:
    return {"roles": list(roles), "n_dyads": len(studies), "population": bool(population)}


def _gather(
    dyads: Any,
    roles: Sequence[str],
    lags: Sequence[int],
    population: bool,
    fdr: float,
    fwer: float | None,
    recordings: dict[str, Any],
) -> tuple[list[Study], Study]:
    """Return each dyad with the regions that all have, and a description of them all."""
    if len(roles) != 2 or roles[0] == roles[1]:
        raise InputError(f"roles must be two different names, not {roles!r}")
    studies, recordings = {}, {"match_regions": False} | recordings
    for name, dyad in _by_name(dyads).items():
        try:
            study = as_study(dyad, **recordings)
        except InputError as error:
            raise InputError(f"dyad {name}: {error}") from None
        if len(study.subjects) != 2:
            raise InputError(f"dyad {name} has {len(study.subjects)} recordings; give it two")
        studies[name] = replace(study, subjects=tuple(f"dyad {name} {role}" for role in roles))
    regions = [
        common_regions({study.subjects[side]: study.regions[side] for study in studies.values()})
        for side in range(2)
    ]
    matched = [of_regions(study, regions) for study in studies.values()]
    rates = sorted(study.tr for study in matched if study.tr)
    if rates and rates[-1] > 1.001 * rates[0]:
        raise InputError(
            f"the dyads have a row every {rates[0]:g} to {rates[-1]:g} s; resample them to one rate"
        )
    whole = replace(
        matched[0],
        data=(),
        subjects=tuple(name for study in matched for name in study.subjects),
        run_lengths=tuple(length for study in matched for length in study.run_lengths),
        run_names=tuple(f"{name}: {run}" for name, s in studies.items() for run in s.run_names),
        run_starts=tuple(start for study in matched for start in study.run_starts),
        dropped=tuple(
            replace(item, reason=f"{item.reason} (dyad {name})")
            for name, study in zip(studies, matched, strict=True)
            for item in study.dropped
        ),
        inputs=tuple(dict.fromkeys(file for study in matched for file in study.inputs)),
    )
    check_whole_graph(whole, False, fdr, fwer, "An analysis of dyads")
    longest = min(whole.run_lengths) // 2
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
    require_memory(90 * cells + per_edge * len(regions[0]) * len(regions[1]), "Testing the dyads")
    return _each_once(matched), whole


def _by_name(dyads: Any) -> dict[str, Any]:
    """Tell one pair from several."""
    if isinstance(dyads, Iterable) and not isinstance(dyads, str | np.ndarray | pd.DataFrame):
        dyads = dyads if isinstance(dyads, Mapping) else list(dyads)
        named = dict(dyads if isinstance(dyads, Mapping) else enumerate(dyads, 1))
        if named and all(isinstance(i, list | tuple | Mapping | Study) for i in named.values()):
            return {str(name): dyad for name, dyad in named.items()}
    return {"1": dyads}


def _each_once(studies: list[Study]) -> list[Study]:
    """Refuse a recording that is in two dyads, and put the dyads in an order set by their data."""
    owners: dict[bytes, str] = {}
    keys = []
    for study in studies:
        for name, values in zip(study.subjects, study.data, strict=True):
            key = hashlib.sha256(np.ascontiguousarray(values).data).digest()
            if owners.setdefault(key, name) != name:
                raise NoValidTestError(
                    f"{owners[key]} and {name} are the same recording, so the dyads are not "
                    "independent; for one speaker and many listeners, test the speaker with the "
                    "listeners' mean"
                )
        keys.append(key)
    return [studies[i] for i in sorted(range(len(keys)), key=keys.__getitem__)]


def _test_lag(
    lag: int, studies: list[Study], whole: Study, population: bool, fdr: float, fwer: float | None
) -> Edges:
    """Whiten each dyad by itself, and test their rows together."""
    each = [prepare(_shifted(study, lag), group=False, independent=False) for study in studies]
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
    rows = pool(parts)
    statistics, _, screened = conditional_test(rows, group=False, fdr=fdr)
    if population:
        statistics = across_dyads(statistics, parts, screened.tested.conditioning)
    return Prepared(whole, rows, (first, second)).label(statistics, "conditional", fdr, fwer)


def _shifted(study: Study, lag: int) -> Study:
    """Line up each row of the first role with the second's `lag` rows later in the same run."""
    if not lag:
        return study
    runs = np.split(np.arange(sum(study.run_lengths)), np.cumsum(study.run_lengths)[:-1])
    early = np.concatenate([run[: -abs(lag)] for run in runs])
    return replace(
        study,
        data=(study.data[0][early + max(-lag, 0)], study.data[1][early + max(lag, 0)]),
        run_lengths=tuple(length - abs(lag) for length in study.run_lengths),
    )
