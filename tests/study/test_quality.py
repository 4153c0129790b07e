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
    assert flags(subjects) == {"subject 2": "seems shifted: 3 rows late"}
    assert (table.lag[1], table.censored[0]) == (3, 4)


def test_the_later_of_a_pair_is_flagged():
    first, second = viewers(2)
    assert flags([first, np.roll(second, 4, 0)]) == {"subject 2": "seems shifted: 4 rows late"}
    assert flags([first, np.roll(second, -4, 0)]) == {"subject 1": "seems shifted: 4 rows late"}


@pytest.mark.parametrize("width", [1.5, 5])
def test_blinks_that_happen_to_meet_are_no_shift(width):
    rng = np.random.default_rng(0)
    for _ in range(6):
        onsets = rng.uniform(25, 75, (2, 25, 1, 1))
        blinks = np.exp(-(((np.arange(100)[:, None] - onsets) / width) ** 2)) * np.linspace(
            15, 4, 20
        )
        people = rng.normal(size=blinks.shape) + blinks * (rng.random(onsets.shape) < 0.5)
        assert not flags(list(people))


def test_a_shift_in_one_run():
    runs = [np.split(series, 2) for series in viewers(6)]
    runs[2][1] = np.roll(runs[2][1], -5, axis=0)
    assert flags(runs) == {"subject 3": "seems shifted: 5 rows early in run 2"}


def test_a_subject_who_watched_something_else():
    assert flags(viewers(6) + viewers(1, seed=1)) == {"subject 7": "does not follow the others"}


def test_studyforrest(real_data):
    study = isa.read_study(sorted(real_data.glob("studyforrest/*.csv.gz")))
    assert flags(study) == {"sub-20": "does not follow the others"}
