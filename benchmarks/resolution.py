"""Findings among the regions of two short films, and at their automatic resolution.

Run with `python -m benchmarks.resolution`. Both films helped to set the rule.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import intersubject as isa
from benchmarks.shifts import stack


def studies() -> Iterator[tuple[str, np.ndarray]]:
    cloudy, sherlock = stack("cloudy/cloudy.npz"), stack("sherlock/pmc.npz")
    yield "cloudy", cloudy
    yield "cloudy, second half of the people", np.split(cloudy, 2)[1]
    yield "sherlock", sherlock
    yield "sherlock, second half of the film", np.split(sherlock, 2, axis=1)[1]


def findings(data: np.ndarray) -> dict[str, int]:
    analysis = isa.analyze(list(data))
    counts = {}
    for name, level in (("regions", analysis), ("clusters", analysis.coarse)):
        counts[name] = len(level.edges.regions_a)
        counts[f"edges of {name}"] = level.edges.n_significant
        counts[f"couplings of {name}"] = level.coupling.n_significant
    return counts


if __name__ == "__main__":
    print(pd.DataFrame({name: findings(data) for name, data in studies()}).T.to_string())
