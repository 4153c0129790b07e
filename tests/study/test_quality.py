import numpy as np
import pytest
from scipy import signal

import intersubject as isa
from intersubject.study.quality import subject_quality


def viewers(n_subjects, gain=0.6, seed=0):
    white = np.random.default_rng(seed).normal(size=(n_subjects + 1, 300, 30))
    series = signal.lfilter([1], [1, -0.6], white, axis=1)
    return list(series[1:] + gain * series[0])


def flags(subjects):
    table = subject_quality(isa.as_study(subjects))
    return {name: flag for name, flag in zip(table.subject, table.flag, strict=True) if flag}


@pytest.mark.parametrize("n_subjects", [2, 3, 12])
@pytest.mark.parametrize("gain", [0, 0.2, 0.6])
def test_alike_subjects_are_not_flagged(n_subjects, gain):
    assert not any(flags(viewers(n_subjects, gain, seed)) for seed in range(5))


@pytest.mark.parametrize("n_subjects", [3, 10])
def test_only_the_late_subject_is_flagged(n_subjects):
    subjects = viewers(n_subjects)
    subjects[1] = np.roll(subjects[1], 3, axis=0)
    subjects[0][5:9] = np.nan
    table = subject_quality(isa.as_study(subjects))
    assert flags(subjects) == {"subject 2": "seems shifted by 3 rows"}
    assert (table.lag[1], table.censored[0]) == (3, 4)


def test_either_of_a_pair_may_be_the_shifted_one():
    first, second = viewers(2)
    assert list(flags([first, np.roll(second, 4, 0)]).values()) == ["seems shifted by 4 rows"] * 2


def test_a_shift_in_one_run():
    runs = [np.split(series, 2) for series in viewers(6)]
    runs[2][1] = np.roll(runs[2][1], -5, axis=0)
    assert flags(runs) == {"subject 3": "seems shifted by 5 rows in run 2"}


def test_a_subject_who_watched_something_else():
    assert flags(viewers(6) + viewers(1, seed=1)) == {"subject 7": "does not follow the others"}


def test_studyforrest(real_data):
    study = isa.read_study(sorted(real_data.glob("studyforrest/*.csv.gz")))
    assert flags(study) == {"sub-20": "does not follow the others"}
