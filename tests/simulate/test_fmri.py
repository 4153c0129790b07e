import numpy as np
import pytest

import intersubject as isa


@pytest.mark.parametrize("n_subjects", [2, 7])
def test_the_stated_truth_is_that_of_the_data(n_subjects):
    made = isa.simulate.fmri_subjects(n_subjects, 40_000, 10, n_edges=4, autocorrelation=0.3)
    data = np.array(made.subjects)
    data /= data.std(axis=(0, 1))
    mean = n_subjects * np.cov(data.mean(axis=0).T)
    noise = np.cov((data - data.mean(axis=0)).reshape(-1, 10).T) * n_subjects / (n_subjects - 1)
    observed = (np.linalg.inv(mean) - np.linalg.inv(noise)) / 2
    assert np.triu(made.edges).sum() == 4
    assert np.abs(made.cross_precision[made.edges]).min() > 0.3
    np.testing.assert_allclose(observed, made.cross_precision, atol=0.1)


def test_subjects_look_like_fmri():
    subject = isa.simulate.fmri_subjects(2, 4000, autocorrelation=0.7).subjects[0]
    assert np.mean(subject[1:] * subject[:-1]) / np.mean(subject**2) == pytest.approx(0.7, abs=0.03)
    assert np.abs(np.corrcoef(subject.T)).mean() > 0.15
    banded = isa.simulate.fmri_subjects(2, 4000, band=(0.01, 0.08)).subjects[0]
    power = (np.abs(np.fft.rfft(banded, axis=0)) ** 2).mean(axis=1)
    assert power[np.fft.rfftfreq(4000, 2) > 0.085].sum() < 0.002 * power.sum()


def test_impossible_requests_are_refused():
    with pytest.raises(isa.InputError, match="cannot plant"):
        isa.simulate.fmri_subjects(n_regions=5, n_edges=40)
