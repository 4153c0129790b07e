"""Quick versions of the calibration study, on seeds that it does not use."""

import numpy as np
import pytest

import intersubject as isa
from benchmarks.calibration import designs, film, recordings
from benchmarks.calibration.cases import episodes, rest
from benchmarks.calibration.designs import BAND, altered, censor, cut_into, group, pair
from benchmarks.calibration.scoring import study


def assert_null(design, repetitions):
    scores = study(design, repetitions, seed=7).mean()
    assert scores["refused"] == 0
    assert 0.04 < scores["p < .05"] < 0.06
    assert scores["p < .001"] < 0.0017
    assert scores["any discovery"] <= 0.34
    assert abs(scores["diagonal z"]) < 0.15


SIMULATED_NULLS = {
    "uneven pair": designs.uneven_autocorrelation(2),
    "uneven group": designs.uneven_autocorrelation(5, width=80),
    "heavy tails": pair("factor", 120, 300, edges=0, ar=0.5, tails=5),
    "band-passed, censored": altered(pair("factor", 120, 400, edges=0, band=BAND), censor),
    "start-up": altered(group(9, 250, 80, n_edges=0), designs.start_up),
    "average reference": altered(group(4, 250, 80, n_edges=0), designs.average_reference),
}


@pytest.mark.parametrize("name", SIMULATED_NULLS)
def test_simulated_nulls(name):
    assert_null(SIMULATED_NULLS[name], 15)


REAL_NULLS = {
    "resting pairs": designs.some_of(rest, 2),
    "resting groups": designs.some_of(rest, 9),
    "band-passed pairs": designs.some_of(recordings.abide, 2),
    "band-passed groups": designs.some_of(recordings.abide, 5),
    "censored": altered(designs.some_of(rest, 3), censor),
    "mismatched runs": designs.mismatched(recordings.forrest, 2, averaged=7),
    "mismatched episodes": designs.mismatched(episodes, 2),
    "planted in rest": designs.planted_in_rest(rest),
}


@pytest.mark.parametrize("name", REAL_NULLS)
def test_real_nulls(name, real_data):
    assert_null(REAL_NULLS[name], 6)


PLANTED = {
    "fewer rows than regions": pair("factor", 160, 120, edges=5, size=9),
    "AR .9": pair("factor", 60, 400, size=7, ar=0.9),
    "band-passed": pair("factor", 60, 800, size=7, band=BAND),
    "spikes": altered(pair("factor", 60, 400, size=7, ar=0.5), designs.spike),
    "epochs": altered(pair("factor", 60, 400, size=7, ar=0.5), cut_into(10)),
    "three subjects": group(3, 400, 40),
    "censored group": altered(group(10, 400, 40), censor),
}


@pytest.mark.parametrize("name", PLANTED)
def test_planted_edges(name):
    scores = study(PLANTED[name], 20, seed=7).mean()
    assert scores["FDR"] < 0.1
    assert scores["true covered"] > 0.89
    assert 0.94 < scores["null covered"] < 0.96
    assert scores["power"] > max(0.5, 0.8 * scores["power, nodes known"])


def test_many_weak_edges_with_fewer_rows_than_regions():
    scores = study(pair("factor", 200, 150, edges="twins", size=8), 10, seed=7).mean()
    assert scores["refused"] == 0
    assert scores["FDR"] < 0.1
    assert scores["power"] > 0.05


def test_power_on_the_papers_design():
    scores = [study(pair("2017", d, 200), 15, seed=7)["F-score"].mean() for d in (30, 60, 100)]
    assert np.mean(scores) > 0.9


def test_power_and_replication_on_a_film(real_data):
    assert isa.infer_group_edges(list(recordings.song("sitcomep1"))).n_significant >= 100
    assert film.replication(np.random.default_rng(7))["recur"] >= 0.75


def test_intrinsic_connectivity_is_not_taken_for_coupling(real_data):
    rng = np.random.default_rng(7)
    independent = film.classes(rng, 20, 0)
    assert independent["intrinsic edges"] > 100
    assert not independent["any stimulus edge"]
    assert film.classes(rng, 20, 5)["couplings classed stimulus"] >= 0.6
