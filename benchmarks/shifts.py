"""How well `realign` recovers shifts in real films, and whether it ever moves strangers.

Run with `python -m benchmarks.shifts`. A third of the people are moved by 1 to 8 rows either way,
by cutting their recording at another place, so that the ends of a run give nothing away.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import intersubject as isa
from benchmarks.calibration import recordings
from intersubject.study.quality import subject_quality

MOST = 8


def stack(name: str) -> np.ndarray:
    return np.load(recordings.folder() / name)["timeseries"].astype(np.float32)


def films(held_out: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the recordings on which the method was developed, or the others."""
    half = int(held_out)
    for run in (2 * half, 2 * half + 1):
        yield f"studyforrest run {run + 1}, TR 2 s", recordings.forrest()[run]
    yield "sherlock, TR 1.5 s", np.split(stack("sherlock/pmc.npz"), 2, axis=1)[half]
    yield f"sitcom {half + 1}, TR 1 s", recordings.song(f"sitcomep{half + 1}")
    yield "cloudy, TR 0.8 s", np.split(stack("cloudy/cloudy.npz"), 2)[half]


def cut(data: np.ndarray, shifts: np.ndarray) -> list[np.ndarray]:
    """Make each subject late by their shift."""
    n_rows = data.shape[1] - 2 * MOST
    return [own[MOST - shift :][:n_rows] for own, shift in zip(data, shifts, strict=True)]


def recovery(data: np.ndarray, repeats: int) -> dict[str, float]:
    """Score the subjects who are not flagged as failing to follow the film."""
    rng = np.random.default_rng(0)
    table = subject_quality(isa.as_study(cut(data, np.zeros(len(data), int))))
    follows = (table["flag"] != "does not follow the others").to_numpy()
    truth, found = np.zeros((2, repeats, len(data)), int)
    for planted, estimate in zip(truth, found, strict=True):
        moved = rng.permutation(len(data))[: len(data) // 3]
        planted[moved] = rng.integers(1, MOST + 1, len(moved)) * rng.choice([-1, 1], len(moved))
        estimate[:] = isa.realign(cut(data, planted)).shifts[:, 0]
    errors, moved = np.abs(found - truth)[:, follows], truth[:, follows] != 0
    return {
        "people": follows.sum(),
        "moved: exact": np.mean(errors[moved] == 0),
        "moved: within a row": np.mean(errors[moved] <= 1),
        "others: left alone": np.mean(errors[~moved] == 0),
    }


def strangers() -> Iterator[tuple[str, np.ndarray]]:
    yield "rest", recordings.song("rest1")
    yield "rest, band-passed", recordings.abide()
    yield "EEG at rest", np.load(recordings.folder() / "eeg/rest.npz")["data"][:, :2000]


def false_moves(data: np.ndarray, repeats: int) -> dict[str, float]:
    """Return the share of random groups of each size in which anyone is moved."""
    rng = np.random.default_rng(0)
    groups = {
        f"{size} people": [rng.permutation(len(data))[:size] for _ in range(repeats)]
        for size in (2, 5, 15)
    }
    return {
        name: np.mean([isa.realign(list(data[group])).shifts.any() for group in draws])
        for name, draws in groups.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--development", action="store_true", help="use the other half of the data")
    options = parser.parse_args()
    scores = {name: recovery(x, options.repeats) for name, x in films(not options.development)}
    print(pd.DataFrame(scores).T.round(3).to_string())
    scores = {name: false_moves(x, 3 * options.repeats) for name, x in strangers()}
    print(pd.DataFrame(scores).T.round(3).to_string())
