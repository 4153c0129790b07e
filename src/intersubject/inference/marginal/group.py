"""A group's recordings as z-scores, from which every marginal analysis starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from intersubject.arrays import Floats, run_slices
from intersubject.inference.marginal import kernels

BLOCK_VALUES = 2**23
"""Values in a block of regions: 32 MiB of z-scores."""


@dataclass(frozen=True, eq=False)
class Group:
    """Subjects' series, z-scored within runs.

    Attributes:
        scores: Subject × time × region, float32, NaN where missing.
        weights: Subject × region: each subject's weight in the mean of the others. A single run
            keeps its scale, as is the convention. Runs that are joined have no common scale.
        complete: Whether every column is whole or else missing throughout.
    """

    scores: Floats
    weights: Floats
    complete: bool

    @classmethod
    def of(
        cls, data: Sequence[Floats], run_lengths: Sequence[int], columns: slice = slice(None)
    ) -> Self:
        """Standardise some of the columns of each subject's time × region array."""
        n_rows, width = data[0][:, columns].shape
        scores = np.empty((len(data), n_rows, width), np.float32)
        spreads, counts = np.empty((2, len(data), len(run_lengths), width))
        runs = run_slices(run_lengths)
        for subject, series in enumerate(data):
            for run, rows in enumerate(runs):
                block = np.ascontiguousarray(series[rows, columns]).view()
                block.flags.writeable = False  # One compiled version serves all input.
                kernels.standardise(
                    block, scores[subject, rows], spreads[subject, run], counts[subject, run]
                )
        weights = spreads[:, 0] if len(runs) == 1 else np.ones((len(data), width))
        # Relative weights keep the sums within float32's range, whatever the units.
        weights = weights / np.fmax.reduce(weights)
        present = counts.sum(axis=1)
        return cls(scores, weights, bool(((present == 0) | (present == n_rows)).all()))

    def pool(self) -> tuple[Floats, Floats]:
        """Return the weighted sum over subjects, and how many each entry holds."""
        total = np.zeros(self.scores.shape[1:])
        count = np.zeros(self.scores.shape[1:], np.float32)
        for scores, weight in zip(self.scores, self.weights, strict=True):
            kernels.add_subject(scores, weight, total, count)
        return total, count

    def others(self, subject: int, pool: tuple[Floats, Floats]) -> Floats:
        """Return the mean series of everyone but `subject`, given the result of `pool`."""
        mean = np.empty_like(self.scores[subject])
        kernels.mean_of_others(self.scores[subject], self.weights[subject], *pool, mean)
        return mean


def region_blocks(width: int, values_per_region: int) -> list[slice]:
    """Split the regions into blocks of bounded memory."""
    size = max(16, BLOCK_VALUES // values_per_region)
    return [slice(start, start + size) for start in range(0, width, size)]
