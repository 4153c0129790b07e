"""Array types for annotations, the rows of each run, and the order of subjects."""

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


def canonical_order(subjects: Sequence[Floats]) -> Indices:
    """Order subjects by their values, so that random draws do not depend on how they came."""
    return np.argsort([np.nansum(np.abs(subject[::7]), dtype=float) for subject in subjects])
