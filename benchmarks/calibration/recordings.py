"""The real recordings, each as subject × time × region."""

from functools import cache
from pathlib import Path

import numpy as np

import intersubject as isa
from benchmarks.speed.harness import data_folder


def folder() -> Path:
    found = data_folder()
    if found is None:
        raise FileNotFoundError("INTERSUBJECT_TEST_DATA does not name a folder of recordings")
    return found


@cache
def song(task: str) -> np.ndarray:
    return np.load(folder() / "song" / f"{task}.npz")["timeseries"].astype(np.float32)


def song_ids(task: str) -> np.ndarray:
    return np.load(folder() / "song" / f"{task}.npz")["subjects"]


@cache
def cloudy() -> np.ndarray:
    return np.load(folder() / "cloudy" / "cloudy.npz")["timeseries"].astype(np.float32)


@cache
def abide() -> np.ndarray:
    return np.array([isa.read_timeseries(path) for path in sorted(folder().glob("abide/*.1D.gz"))])


@cache
def forrest() -> list[np.ndarray]:
    """Return the four runs, with the regions that every subject has."""
    study = isa.read_study(sorted(folder().glob("studyforrest/*.csv.gz")))
    data = np.array(study.data)
    data = data[..., ~np.isnan(data).any(axis=(0, 1))]
    return np.split(data, np.cumsum(study.run_lengths)[:-1], axis=1)
