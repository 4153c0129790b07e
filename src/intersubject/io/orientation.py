"""Which of an array's axes is time."""

import re

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError

TIME_BY_REGION = ("time", "region")
_SYNONYMS = {"voxel": "region", "channel": "region", "sample": "time", "epoch": "run"}
# Fewer columns than this are unlikely to be the time points of a recording.
_SHORTEST_RECORDING = 60


def parse_orientation(orientation: str) -> tuple[str, ...]:
    """The axes named in "region-by-time" or "time-by-region-by-subject"."""
    words = [word.removesuffix("s") for word in re.split(r"-by-|[,\s]+", orientation.lower())]
    axes = tuple(_SYNONYMS.get(word, word) for word in words)
    extra = [axis for axis in axes if axis not in TIME_BY_REGION]
    if (
        len(axes) != len(extra) + 2
        or len(set(axes)) < len(axes)
        or extra not in ([], ["subject"], ["run"])
    ):
        raise InputError(
            f"{orientation!r} is not an orientation; name the axes in order, as in time-by-region, "
            "region-by-time, subject-by-time-by-region or time-by-region-by-subject"
        )
    return axes


def ask_orientation(source: str, shape: tuple[int, ...], why: str) -> InputError:
    """The error for an array whose axes cannot be told."""
    choices = (
        "time-by-region or region-by-time"
        if len(shape) == 2
        else "subject-by-time-by-region, time-by-region-by-subject (BrainIAK) or the like"
    )
    return InputError(
        f"{source}: {why} ({' × '.join(map(str, shape))}); say which axis is time with "
        f"--orientation (orientation= in Python): {choices}"
    )


def confirm_time_runs_down(values: Floats, source: str) -> None:
    """Hold an unlabelled table to the convention that rows are time points.

    Neighbouring time points resemble each other more than neighbouring regions do. That is never
    used to transpose a table, only to refuse one that does not look as it should.
    """
    rows, columns = values.shape
    if rows < 3 or columns < np.clip(rows, 10, _SHORTEST_RECORDING):
        return
    corner = values[:160, :160].astype(np.float64)
    down, across = _smoothness(corner), _smoothness(corner.T)
    margin = 0.05 + 3 / np.sqrt(corner.size)
    if across > down + margin:
        why = "the values vary more smoothly along rows than down columns, as if transposed"
        raise ask_orientation(source, values.shape, why)
    if columns > rows and down < across + margin:
        raise ask_orientation(source, values.shape, "nothing shows that the rows are time points")


def _smoothness(values: Floats) -> float:
    """The correlation of neighbouring rows, once every row's and column's level is taken out."""
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    for axis in (0, 1, 0):
        values -= known * values.sum(axis, keepdims=True) / known.sum(axis, keepdims=True).clip(1)
    power = np.einsum("ij,ij->j", values, values)
    lagged = np.einsum("ij,ij->j", values[1:], values[:-1])
    return float(np.mean(lagged[power > 0] / power[power > 0])) if power.any() else 0.0
