"""Quick versions of the calibration study, on seeds that it does not use."""

import numpy as np
import pytest

import intersubject as isa
from benchmarks.calibration import coupling, designs, film, recordings
from benchmarks.calibration.cases import episodes, rest
from benchmarks.calibration.designs import BAND, altered, censor, cut_into, group, pair
from benchmarks.calibration.scoring import study


def assert_null(design, repetitions):
    scores = study(design, repetitions, seed=7)
    assert scores["refused"].sum() == 0
    assert 0.04 < scores["p < .05"].mean() < 0.06
    assert scores["p < .001"].mean() < 0.0015
    assert abs(scores["diagonal z"].mean()) < 0.15
    return scores["any discovery"]


def assert_nulls(designs, repetitions):
    """One design has too few analyses to bound the rate of any discovery, so they are pooled."""
    discoveries = np.concatenate([assert_null(design, repetitions) for design in designs.values()])
    assert discoveries.mean() <= 0.11


SIMULATED_NULLS = {
    "uneven pair": designs.uneven_autocorrelation(2),
    "uneven group": designs.uneven_autocorrelation(5, width=80),
    "heavy tails": pair("factor", 120, 300, edges=0, ar=0.5, tails=5),
    "band-passed, censored": altered(pair("factor", 120, 400, edges=0, band=BAND), censor),
    "start-up": altered(group(9, 250, 80, n_edges=0), designs.start_up),
    "average reference": altered(group(4, 250, 80, n_edges=0), designs.average_reference),
}


def test_simulated_nulls():
    assert_nulls(SIMULATED_NULLS, 15)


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


def test_real_nulls(real_data):
    assert_nulls(REAL_NULLS, 6)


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
    assert scores["power"] > 0.1


def test_power_on_the_papers_design():
    scores = [study(pair("2017", d, 200), 15, seed=7)["F-score"].mean() for d in (30, 60, 100)]
    assert np.mean(scores) > 0.9


def test_power_and_replication_on_a_film(real_data):
    film_ = list(recordings.song("sitcomep1"))
    assert isa.infer_group_edges(film_, population=False).n_significant >= 100
    assert isa.infer_coupling(film_).n_significant >= 120
    halves = film.replication(np.random.default_rng(7))
    assert halves["couplings"] >= 50
    assert halves["couplings that recur"] >= 0.7


@pytest.mark.parametrize("preprocessing", coupling.PREPROCESSING)
def test_intrinsic_connectivity_is_not_taken_for_coupling(preprocessing, real_data):
    subjects, first, second = coupling.draw(
        np.random.default_rng(7), "rest", 20, 100, preprocessing, 5, strength=0.4
    )
    analysis = isa.analyze(subjects)
    assert analysis.summary["kinds"]["intrinsic"] > 100
    assert analysis.coupling.significant[first, second].all()
    assert analysis.coupling.n_significant <= 7
    assert 0.04 < np.mean(analysis.coupling.statistics.pvalue < 0.05) < 0.06
