"""Tell a table's regions from its index, time and ID columns."""

import re

import numpy as np
import pandas as pd

from intersubject.errors import InputError
from intersubject.files.recording import Recording, as_floats


def from_frame(frame: pd.DataFrame, source: str, *, id_column: str | None = None) -> Recording:
    """The regions in a table."""
    positional = isinstance(frame.columns, pd.RangeIndex) and frame.columns.start == 0
    names = None if positional else tuple(str(name) for name in frame.columns)
    return Recording(as_floats(frame.to_numpy(), source), source, names)
