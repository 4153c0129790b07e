import numpy as np
import pandas as pd
import pytest

import intersubject as isa
from intersubject.simulate.fmri import filter_rows, fmri_subjects


def unrelated(count, seed=0, width=12):
    return [
        fmri_subjects(2, 120 + 15 * i, width, n_edges=0, seed=100 * seed + i).subjects
        for i in range(count)
    ]


def following(count, lag):
    """Region 3 of the second role follows region 1 of the first.

    The second's regions are otherwise unrelated, or region 3's neighbours would have edges too.
    """
    rng, dyads = np.random.default_rng(0), []
    for a, _ in unrelated(count):
        b = filter_rows(rng.standard_normal((len(a), 9)), 0.6)
        b[:, 3] += 1.5 * np.roll(a[:, 1], lag)
        dyads.append((a, b))
    return dyads


def test_one_pair_is_the_pair_test():
    a, b = following(1, 0)[0]
    np.testing.assert_allclose(isa.analyze_dyads((a, b)).edges.zscore, isa.infer_edges(a, b).zscore)


@pytest.mark.parametrize("population", [False, True])
def test_an_edge_is_found_between_its_roles_at_its_lag(population):
    dyads, options = following(8, 2), {"population": population, "fwer": 0.01}
    edges = isa.analyze_dyads(dyads, lag=2, **options).edges
    assert edges.significant.shape == (12, 9)
    assert np.argwhere(edges.significant).tolist() == [[1, 3]]
    assert isa.analyze_dyads(dyads, lag=-2, **options).edges.n_significant == 0
    reordered = isa.analyze_dyads(dyads[::-1], lag=2, **options).edges
    np.testing.assert_array_equal(reordered.zscore, edges.zscore)


def test_one_dyads_edge_is_not_the_populations():
    dyads = unrelated(8)
    a, b = dyads[-1]
    b[:, 3] = a[:, 1] + 0.1 * b[:, 3]
    assert isa.analyze_dyads(dyads).edges.significant[1, 3]
    assert isa.analyze_dyads(dyads, population=True).edges.pvalue[1, 3] > 0.05


def test_a_scan_finds_the_lag_and_pays_for_the_search():
    dyads = following(4, -1)
    scan = isa.scan_lags(dyads, 2, fwer=0.01)
    found = scan.edges.head(scan.edges.n_significant)
    assert found["lag"].tolist() == [-1]
    assert scan.tables["lags"]["n_significant"].tolist() == [0, 1, 0, 0, 0]
    single = isa.analyze_dyads(dyads, lag=-1).edges
    np.testing.assert_allclose(scan.tests["lag:-1"].pvalue, single.pvalue)
    assert scan.edges.pvalue[1, 3] == pytest.approx(5 * single.pvalue[1, 3], rel=1e-3, abs=0)


def test_lags_stay_within_runs():
    a, b = (side[:, :4] for side in fmri_subjects(2, 400, 4, n_edges=0).subjects)
    by_hand = [r[:-3] for r in np.split(a, 4)], [r[3:] for r in np.split(b, 4)]
    edges = isa.analyze_dyads([(np.split(a, 4), np.split(b, 4))], lag=3).edges
    np.testing.assert_allclose(edges.zscore, isa.infer_edges(*by_hand).zscore)


def test_unrelated_dyads_hold_the_level():
    scans = [isa.scan_lags(unrelated(3, seed, 30), 1) for seed in range(8)]
    for pvalues in [s.edges.pvalue for s in scans], [s.tests["lag:0"].pvalue for s in scans]:
        assert 0.04 < np.mean(np.array(pvalues) < 0.05) < 0.06


def test_regions_are_matched_by_name_and_must_be_in_every_dyad():
    dyads = [[pd.DataFrame(side).add_prefix("r") for side in dyad] for dyad in following(3, 0)]
    dyads[1][0] = dyads[1][0].iloc[:, ::-1].drop(columns="r7")
    dyads[2][1]["r0"] = 1.0
    result = isa.analyze_dyads(dyads, fwer=0.01)
    found = result.edges.head(result.edges.n_significant)
    assert found[["region_a", "region_b"]].to_numpy().tolist() == [["r1", "r3"]]
    assert {item["name"] for item in result.summary["dropped"]} == {"r7", "r0"}
    assert np.isnan(result.edges.pvalue[:, 0]).all()


def test_bad_dyads_are_refused():
    (a, b), (c, d) = unrelated(2)
    for dyads, options, message in [
        ([(a, b), (a, d[: len(a)])], {}, "same recording"),
        ([(a, b), (c, d[1:])], {}, "dyad 2"),
        ([(a, b), (c[:, 1:], d)], {}, "cannot be matched"),
        ([a, b, c[: len(a)]], {}, "3 recordings"),
        ((a, b), {"lag": 0.5}, "whole number"),
        ((a, b), {"lag": 100}, "half the shortest run"),
        ((a, b), {"population": True}, "needs 6 dyads"),
    ]:
        with pytest.raises(isa.InputError, match=message):
            isa.analyze_dyads(dyads, **options)
    with pytest.raises(isa.InputError, match="1 to 501 lags"):
        isa.scan_lags((a, b), 10**9)
