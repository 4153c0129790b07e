"""A group's covariances within and between subjects."""

from collections.abc import Sequence

import numpy as np

from intersubject.arrays import Floats
from intersubject.parallel import parallel_map
from intersubject.whitening.spectrum import total


class GroupMoments:
    """Gram matrices of N subjects' rows Xᵢ. Dividing by the rows gives covariances.

    If each subject is a shared signal plus noise of their own, then

        within = Σᵢ XᵢᵀXᵢ / N                    estimates W = Σ_signal + Σ_noise,
        mean   = (Σᵢ Xᵢ)ᵀ(Σᵢ Xᵢ) / N             estimates C_m = N Σ_signal + Σ_noise,
        noise  = (N within − mean) / (N − 1)     estimates C_r = Σ_noise,
        signal = within − noise                  estimates S = Σ_signal.

    Attributes:
        mean_rows: Σᵢ Xᵢ / √N, whose Gram matrix is `mean`.
    """

    def __init__(self, subjects: Sequence[Floats]) -> None:
        self.n_subjects = n = len(subjects)
        self.mean_rows = total(subjects).astype(float) / np.sqrt(n)
        self.mean = self.mean_rows.T @ self.mean_rows
        self.own = np.array(parallel_map(gram, subjects))
        self.within = self.own.mean(axis=0, dtype=float)
        self.noise = (n * self.within - self.mean) / (n - 1)

    @property
    def signal(self) -> Floats:
        """The mean, over pairs of different subjects, of their symmetrised cross products."""
        return self.within - self.noise


def gram(rows: Floats) -> Floats:
    """Return XᵀX, for X whose last axis is the regions and whose others are all rows."""
    flat = rows.reshape(-1, rows.shape[-1])
    return flat.T @ flat
