import numpy as np
import pandas as pd
import pytest

import intersubject as isa
from intersubject.simulate.fmri import factor_covariance, fmri_subjects
from intersubject.study.design import scene_moments


def events(*rows):
    return pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])


def two_runs(**options):
    subjects = fmri_subjects(2, 100, 5, n_edges=0).subjects
    return isa.as_study([np.split(s, 2) for s in subjects], **{"tr": 2} | options)


@pytest.mark.parametrize("n_subjects", [2, 8])
def test_edges_are_found_in_their_own_scene_only(n_subjects):
    options = {"covariance": factor_covariance(20), "strength": 0.4}
    linked = fmri_subjects(n_subjects, 900, 20, n_edges=3, seed=1, **options)
    plain = fmri_subjects(n_subjects, 900, 20, n_edges=0, seed=2, **options)
    in_kitchen = (np.arange(900) - 2) // 45 % 2 == 0
    subjects = list(np.where(in_kitchen[:, None], linked.subjects, plain.subjects))
    table = events(*((90 * i, 90, ["kitchen", "street"][i % 2]) for i in range(20)), (0, 8, "logo"))

    result = isa.analyze_scenes(subjects, table, tr=2, delay=4, fwer=0.01)

    assert np.array_equal(result.tests["scene:kitchen"].significant, linked.edges)
    assert result.tests["scene:street"].n_significant == 0
    scenes = result.tables["scenes"].set_index("scene")
    assert scenes["tested"].to_dict() == {"kitchen": True, "street": True, "logo": False}
    assert "too short" in scenes.loc["logo", "reason"]
    assert [item["name"] for item in result.summary["dropped"]] == ["logo"]
    degrees = result.tables["scene_degrees"].groupby("scene")["degree"].sum()
    assert degrees.to_dict() == {"kitchen": 3, "street": 0}


@pytest.mark.parametrize("band", [None, (0.01, 0.1)])
def test_short_scenes_hold_their_level_as_one_family(band):
    table = events(*((50 * i, 50, "abc"[i % 3]) for i in range(24)))
    pvalues = []
    for seed in range(4):
        subjects = fmri_subjects(2, 600, 40, n_edges=0, band=band, seed=seed).subjects
        tests = isa.analyze_scenes(subjects, table, tr=2).tests.values()
        assert {test.statistics.n_tests for test in tests} == {3 * 40 * 40}
        pvalues += [test.pvalue for test in tests]
    assert 0.04 < np.mean(np.array(pvalues) < 0.05) < 0.06


def test_events_allow_for_the_delay_and_for_trimming():
    tables = [events((20, 10, "a")), events((0, 12, "A "), (40, 4, "n/a"))]
    moments, _ = scene_moments(two_runs(trim=3), tables, "Trial_Type", 4)
    assert list(moments) == ["a"]
    # Volumes 12 to 16 of the first run, and 3 to 7 of the second, which begins at row 47.
    assert np.flatnonzero(moments["a"]).tolist() == [9, 10, 11, 12, 13, 47, 48, 49, 50, 51]


def test_events_files_go_to_the_runs_that_they_name(tmp_path):
    study = isa.Study(**vars(two_runs()) | {"run_names": ("run-2", "run-10")})
    for run in (1, 2, 10):
        events((run * 2, 2, run)).to_csv(
            tmp_path / f"run-{run:02}_events.tsv", sep=";", index=False
        )
    moments, files = scene_moments(study, tmp_path, "trial_type", 0)
    assert {n: np.flatnonzero(m).tolist() for n, m in moments.items()} == {"2": [2], "10": [60]}
    assert len(files) == 2

    events((9, 2, 2)).to_csv(tmp_path / "sub-2_run-2_events.tsv", sep="\t", index=False)
    with pytest.raises(isa.InputError, match="different events"):
        scene_moments(study, tmp_path, "trial_type", 0)


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ([events((0, 9, "a"))], {}, "one events table each"),
        ([events((0, 9, "a"))] * 2, {"tr": None}, "seconds between rows"),
        ([events((5000, 9, "a"))] * 2, {}, "after the run ends"),
        ([events((0, "n/a", "a"))] * 2, {}, "lacks an onset or a duration"),
        ([events((0, 9, "a")).drop(columns="trial_type")] * 2, {}, "no column 'trial_type'"),
        ([events((0, 9, "a"))] * 2, {}, "too short"),
    ],
)
def test_bad_events_are_refused(tables, options, message):
    with pytest.raises(isa.InputError, match=message):
        isa.analyze_scenes(two_runs(**options), tables)
