"""Array types for annotations, and the rows that make up each run."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def run_slices(run_lengths: Sequence[int]) -> list[slice]:
    """Return the rows of each run."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *run_lengths]).tolist())]
