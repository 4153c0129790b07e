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
