"""The mean pairwise correlation over any set of rows, in time that is linear in the subjects.

With each series scaled to norm 1, a subject's correlations with all the others sum to the product
of their series with the others' sum.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.marginal import kernels
from intersubject.inference.marginal.group import Group, region_blocks


@dataclass(frozen=True, eq=False)
class Synchrony:
    """Which correlations to take: ISC, the upper triangle of ISFC, or that of its network means.

    Attributes:
        across: Whether to correlate different regions.
        networks: Each region's network as a number, or −1 for none. None leaves regions apart.
    """

    across: bool = False
    networks: Indices | None = None

    def groups(self, data: Sequence[Floats], run_lengths: Sequence[int]) -> Iterator[Group]:
        """Yield the scores, in blocks of regions where the tests allow that."""
        n_rows, width = data[0].shape
        for columns in [slice(None)] if self.across else region_blocks(width, len(data) * n_rows):
            yield Group.of(data, run_lengths, columns)

    def of_subjects(self, group: Group, rows: Indices) -> Floats:
        """Return subject × test: each subject's mean correlation with the others, over `rows`."""
        return self._mean(group, rows, pooled=False)

    def of_group(self, group: Group, rows: Indices) -> Floats:
        """Return each test's mean correlation of all pairs, over `rows`."""
        return self._mean(group, rows, pooled=True)[0]

    def _mean(self, group: Group, rows: Indices, pooled: bool) -> Floats:
        sums = self._products(kernels.unit_scores(group.scores, rows), pooled)
        # Two subjects' product falls short of their correlation by the rows that one of them lacks.
        present = ~np.isnan(group.scores[:, rows[:1] if group.complete else rows])
        counts = np.maximum(present.sum(axis=1, keepdims=True, dtype=np.float32), 1)
        partners = self._products(present / np.sqrt(counts), pooled)
        return sums / np.where(partners > 1e-3, partners, np.nan)

    def _products(self, own: Floats, pooled: bool) -> Floats:
        others = own.sum(axis=0) - own
        if pooled:
            own, others = (series.reshape(1, -1, series.shape[2]) for series in (own, others))
        if not self.across:
            return np.einsum("itj,itj->ij", own, others)
        if self.networks is None:
            return _upper(own, others)
        members = (self.networks[:, None] == np.arange(self.networks.max() + 1)).astype(np.float32)
        sums = _upper(own @ members, others @ members)
        within = np.equal(*np.triu_indices(members.shape[1]))
        sums[:, within] -= np.einsum("itj,itj->ij", own, others) @ members
        return sums


def _upper(own: Floats, others: Floats) -> Floats:
    """Return the upper triangle of each subject's symmetrised products."""
    width = own.shape[2]
    first, second = np.triu_indices(width)
    forth, back = first * width + second, second * width + first
    out = np.empty((len(own), len(first)), np.float32)
    for subject, row in enumerate(out):
        products = (own[subject].T @ others[subject]).ravel()
        np.add(products.take(forth), products.take(back), out=row)
    out /= 2
    return out
