import numpy as np
import pytest
from numpy.testing import assert_array_equal

from intersubject.errors import InputError
from intersubject.study.gather import as_study

mne = pytest.importorskip("mne")
mne.set_log_level("error")


def raw(seed, rate=100):
    info = mne.create_info(["Fz", "Cz", "Pz", "STI"], rate, ["eeg"] * 3 + ["stim"])
    return mne.io.RawArray(np.random.default_rng(seed).normal(0, 1e-5, (4, 1000)), info)


def epochs(seed, onsets):
    events = np.array([[onset, 0, 1] for onset in onsets])
    return mne.Epochs(raw(seed), events, tmin=0, tmax=0.19, baseline=None)


def test_raw_keeps_data_channels_and_censors_what_is_marked_bad():
    first = raw(0).set_annotations(mne.Annotations([1], [0.5], ["BAD_blink"]))
    first.info["bads"] = ["Pz"]
    study = as_study([first, raw(1)])
    assert (study.regions[0], study.tr) == (("Fz", "Cz", "Pz"), 0.01)
    assert np.isnan(study.data[0]).sum(axis=0).tolist() == [50, 50, 1000]
    assert np.isfinite(first.get_data()).all()
    with pytest.raises(InputError, match="one rate"):
        as_study([raw(0), raw(1, rate=200)])


def test_epochs_are_paired_by_onset_and_no_sample_counts_twice():
    study = as_study([epochs(0, [100, 300, 500, 515]), epochs(1, [300, 400, 500, 515])])
    expected = raw(1).get_data("eeg").T[np.r_[300:320, 500:520, 515:535]]
    expected[40:45] = np.nan
    assert_array_equal(study.data[1], expected)
    assert [item.name for item in study.dropped if item.what == "run"] == ["1.0000 s", "4.0000 s"]
    with pytest.raises(InputError, match="onsets"):
        as_study([epochs(0, [100]), epochs(1, [300])])


def test_a_real_dyad(real_data):
    assert len(as_study(sorted(real_data.glob("formats/eeg/*.fif"))).run_lengths) == 25


def test_epochs_of_recordings_cropped_to_the_stimulus_pair_by_number():
    cropped = [raw(0).crop(1, 8.99), raw(1).crop(2)]
    cut = [mne.make_fixed_length_epochs(one, 1, preload=True) for one in cropped]
    study = as_study([cut[0], cut[1].copy().drop([0])])
    assert_array_equal(study.data[1], cropped[1].get_data("eeg").T[100:])
    assert_array_equal(study.data[0], cropped[0].get_data("eeg").T[100:])
    assert len(as_study(cut, match_rows="time").run_names) == 7


def test_epochs_without_onsets_or_with_their_own_pair_by_number():
    arrays = [raw(seed).get_data().reshape(4, 20, 50).swapaxes(0, 1) for seed in (0, 1)]
    study = as_study([mne.EpochsArray(array, raw(0).info) for array in arrays])
    assert_array_equal(study.data[1], raw(1).get_data("eeg").T)
    apart = [epochs(0, [100, 300, 500, 700]), epochs(1, [100, 333, 581, 790])]
    with pytest.raises(InputError, match="only 1 of at least 4 epochs"):
        as_study(apart)
    assert len(as_study(apart, match_rows="order").run_names) == 4


def test_epochs_of_different_events_are_not_paired():
    def trials(seed, codes, names):
        events = np.column_stack([[100, 300, 500], [0] * 3, codes])
        return mne.Epochs(raw(seed), events, names, tmin=0, tmax=0.19, baseline=None)

    first = trials(0, [1, 2, 2], {"song": 1, "speech": 2})
    assert len(as_study([first, trials(1, [8, 7, 7], {"song": 8, "speech": 7})]).run_names) == 3
    with pytest.raises(InputError, match=r"'song' but .* 'speech'"):
        as_study([first, trials(1, [2, 1, 2], {"song": 1, "speech": 2})])


def test_only_brain_channels_are_kept_with_their_places():
    names = {"Cz": "eeg", "Marker": "eeg", "VEOG": "eeg", "MZC01": "mag", "G11": "ref_meg"}
    info = mne.create_info(list(names), 100, list(names.values()))
    info["chs"][0]["loc"][:3], info["chs"][3]["loc"][:3] = (0, 0, 0.09), (0, 0, 0.1)
    info["dev_head_t"] = mne.transforms.Transform("meg", "head", mne.transforms.translation(z=0.04))
    values = np.random.default_rng(0).normal(size=(5, 50))
    study = as_study([mne.io.RawArray(values, info)], min_subjects=1)
    assert study.region_info["sensor_type"].to_dict() == {"Cz": "eeg", "MZC01": "meg"}
    np.testing.assert_allclose(study.region_info["sensor_z"], [0.09, 0.14])
    assert [item.name for item in study.dropped] == ["G11", "Marker", "VEOG"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ending", "writer"), [("edf", "edfio"), ("vhdr", "pybv"), ("set", "eeglabio")]
)
def test_other_formats_in_a_bids_folder(tmp_path, ending, writer):
    pytest.importorskip(writer)
    for seed in 0, 1:
        (folder := tmp_path / f"sub-{seed}/eeg").mkdir(parents=True)
        raw(seed).pick("eeg").export(folder / f"sub-{seed}_task-story_eeg.{ending}")
    (folder / "sub-1_task-story_channels.tsv").write_text("name\tstatus\nFz\tgood\nPz\tbad\n")
    study = as_study(tmp_path)
    assert (study.regions[0], study.tr) == (("Fz", "Cz", "Pz"), 0.01)
    np.testing.assert_allclose(study.data[0], raw(0).get_data("eeg").T, atol=1e-8)
    assert [(item.name, item.reason) for item in study.dropped] == [("Pz", "missing in sub-1")]


@pytest.mark.filterwarnings("ignore")
def test_eeglab_epochs(tmp_path):
    pytest.importorskip("eeglabio")
    for seed in 0, 1:
        epochs(seed, [100, 300, 500]).load_data().pick("eeg").export(tmp_path / f"{seed}.set")
    assert as_study(tmp_path).run_lengths == (20, 20, 20)


def save_snirf(path, intensities):
    """Two detectors 3 cm from one source, at two wavelengths, as the SNIRF 1.0 format has them."""
    import h5py

    tags = {"SubjectID": "x", "MeasurementDate": "2020-01-01", "MeasurementTime": "10:00:00Z"}
    tags |= {"LengthUnit": "m", "TimeUnit": "s", "FrequencyUnit": "Hz"}
    with h5py.File(path, "w") as file:
        file["formatVersion"] = "1.0"
        for name, text in tags.items():
            file[f"nirs/metaDataTags/{name}"] = [text.encode()]
        file["nirs/data1/dataTimeSeries"] = intensities
        file["nirs/data1/time"] = np.arange(len(intensities)) / 8
        for index in range(4):
            channel = {"sourceIndex": 1, "detectorIndex": index // 2 + 1, "dataType": 1}
            for name, value in (channel | {"wavelengthIndex": index % 2 + 1}).items():
                file[f"nirs/data1/measurementList{index + 1}/{name}"] = [value]
        file["nirs/probe/wavelengths"] = [760.0, 850.0]
        file["nirs/probe/sourcePos3D"] = [[0, 0.08, 0.05]]
        file["nirs/probe/detectorPos3D"] = [[0.03, 0.08, 0.05], [-0.03, 0.08, 0.05]]


def test_light_intensities_become_haemoglobin(tmp_path):
    hbo, hbr = np.random.default_rng(0).normal(0, 1e-7, (2, 200, 2))
    # Molar extinction at 760 and 850 nm, in 1/(cm M), over 3 cm times a pathlength factor of 6.
    density = 18 * (hbo[..., None] * [586, 1058] + hbr[..., None] * [1548.52, 691.32])
    save_snirf(tmp_path / "a.snirf", 10 ** -density.reshape(200, 4))
    study = as_study(tmp_path / "a.snirf", min_subjects=1)
    assert study.region_info["sensor_type"].tolist() == ["hbo", "hbr"] * 2
    assert (study.regions[0][2], study.tr) == ("S1_D2 hbo", 0.125)
    np.testing.assert_allclose(study.data[0][:, ::2], hbo - hbo.mean(axis=0), atol=2e-9)
    assert "Beer-Lambert" in study.steps[0]
