"""Read one file of time series, whatever its format."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from intersubject.files.frames import from_frame
from intersubject.files.recording import Recording, as_floats


def read_recordings(path: Path) -> list[Recording]:
    """Every run of every subject in a file."""
    if path.suffix == ".npz":
        with np.load(path) as stack:
            return [
                Recording(as_floats(values, str(path)), f"{path} ({name})", subject=str(name))
                for values, name in zip(stack["timeseries"], stack["subjects"], strict=True)
            ]
    separator = "," if ".csv" in path.suffixes else "\t"
    return [from_frame(pd.read_csv(path, sep=separator), str(path))]


def read_timeseries(path: str | PathLike[str]) -> pd.DataFrame:
    """Read one subject's file as a time × region table."""
    (recording,) = read_recordings(Path(path))
    return pd.DataFrame(recording.values, columns=recording.regions)
