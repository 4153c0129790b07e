import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import intersubject as isa
from benchmarks.alignment import matching_accuracy
from intersubject.estimators.shared_response import SharedResponse
from intersubject.study.align import align


def viewers(widths=(60,) * 4, rows=240, seed=0):
    """Each subject mixes the same three sources into their voxels in their own way."""
    rng = np.random.default_rng(seed)
    film = rng.normal(size=(rows, 3))
    return film, [film @ rng.normal(size=(3, v)) + rng.normal(size=(rows, v)) + 50 for v in widths]


def explained(film, components):
    rows = ~np.isnan(components[:, 0])
    film = film[rows] - film[rows].mean(axis=0)
    return 1 - np.linalg.lstsq(components[rows], film)[1].sum() / (film**2).sum()


def test_new_time_points_agree_despite_censoring_and_different_voxels():
    film, subjects = viewers((60, 45, 80, 60))
    subjects[0][10:40] = subjects[1][150:160] = subjects[2][:, 5] = np.nan
    model = clone(SharedResponse(3)).fit([s[:120] for s in subjects])
    aligned = model.transform([s[120:] for s in subjects])
    assert np.isnan(aligned[1]).any(axis=1).sum() == 10
    assert min(explained(film[120:], own) for own in aligned) > 0.9
    assert isa.isc(aligned).min() > 0.9
    for maps in model.components_:
        assert_allclose(maps @ maps.T, np.eye(3), atol=1e-5)
    voxels = model.inverse_transform(aligned)[3]
    assert np.corrcoef(voxels[:, 7], subjects[3][120:, 7])[0, 1] > 0.7


def test_subjects_and_voxels_are_matched_by_name():
    frames = {n: pd.DataFrame(s).add_prefix("v") for n, s in zip("abcd", viewers()[1], strict=True)}
    model = SharedResponse(3).fit(frames)
    expected = model.transform(frames)[2]
    assert_allclose(model.transform({"c": frames["c"].iloc[:, ::-1]})[0], expected, atol=1e-4)
    backwards = SharedResponse(3).fit(dict(reversed(frames.items())))
    assert_array_equal(backwards.transform(frames)[2], expected)
    for wrong, cause in (
        ({"e": frames["a"]}, "add_subjects"),
        ({"a": frames["a"].iloc[:, 1:]}, "lacks"),
    ):
        with pytest.raises(isa.InputError, match=cause):
            model.transform(wrong)


def test_a_new_subject_joins_the_same_components():
    _, subjects = viewers()
    model = SharedResponse(3).fit([s[:120] for s in subjects[:3]])
    before = model.transform([s[120:] for s in subjects[:3]])
    after = model.add_subjects([subjects[3][:120]]).transform([s[120:] for s in subjects])
    assert_array_equal(after[:3], before)
    assert isa.isc([after[0], after[3]]).min() > 0.9


def test_parcels_are_aligned_apart_and_map_back_to_their_voxels(tmp_path):
    (first, left), (second, right) = viewers((24,) * 3), viewers((24,) * 3, seed=1)
    labels = np.repeat(np.int16([5, 9, 0]), [2, 2, 1])[:, None, None] * np.ones((5, 4, 3), np.int16)
    nib.Nifti1Image(labels, np.eye(4)).to_filename(tmp_path / "atlas.nii")
    for name, a, b in zip("abc", left, right, strict=True):
        volume = np.zeros((5, 4, 3, 240), np.float32)
        volume[labels == 5], volume[labels == 9] = a.T, b.T
        nib.Nifti1Image(volume, np.eye(4)).to_filename(tmp_path / f"sub-{name}.nii")
    study = isa.read_study(sorted(tmp_path.glob("sub-*")), brain_mask=tmp_path / "atlas.nii")
    model = SharedResponse(3, parcels=tmp_path / "atlas.nii").fit(study)
    components = model.transform(study)[0]
    assert model.get_feature_names_out()[3] == "9 component 1"
    assert min(explained(first, components[:, :3]), explained(second, components[:, 3:])) > 0.8
    weights = model.to_image("sub-a").get_fdata()[labels == 9]
    scores = (right[0] - right[0].mean(axis=0)) / right[0].std(axis=0)
    assert_allclose(scores @ weights, components[:, 3:], atol=1e-3)
    aligned = align(study, 2, parcels=tmp_path / "atlas.nii")
    assert aligned.region_info["x"].tolist() == [0.5, 0.5, 2.5, 2.5]


def test_align_analyses_only_rows_that_it_did_not_fit():
    _, subjects = viewers()
    runs = isa.as_study([np.split(s, 3) for s in subjects])
    assert align(runs, 3).run_names == ("2", "3")
    assert align(runs, 3, fit_on=["1", "3"]).run_names == ("2",)
    halves = align(isa.as_study(subjects, tr=2), 3)
    assert (halves.run_starts, halves.run_lengths) == ((130,), (110,))
    for fit_on, cause in (
        (["1", "2", "3"], "another to analyse"),
        (["7"], "no run 7"),
        (0.9, "short"),
    ):
        with pytest.raises(isa.InputError, match=cause):
            align(runs, 3, fit_on=fit_on)


def test_fitting_cannot_pass_for_sharing():
    strangers = list(np.random.default_rng(0).normal(size=(6, 400, 300)))
    assert isa.isc(SharedResponse(20).fit_transform(strangers)).mean() > 0.5
    assert abs(isa.isc(align(strangers)).mean()) < 0.02


def test_alignment_doubles_the_matching_of_film_segments(real_data):
    first, second = np.split(np.load(real_data / "sherlock/pmc.npz")["timeseries"], 2, axis=1)
    aligned = SharedResponse(20).fit(list(first)).transform(list(second))
    assert matching_accuracy(aligned) > 2.5 * matching_accuracy(second.astype(np.float32))
