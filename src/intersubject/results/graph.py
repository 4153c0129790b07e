"""The significant edges of a test, summed up by region and by network."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from intersubject.arrays import Indices
from intersubject.errors import InputError
from intersubject.inference.multiplicity import benjamini_hochberg
from intersubject.inference.networks import network_counts
from intersubject.inference.statistics import Statistics
from intersubject.thresholds.results import MOST_NETWORKS

Networks: TypeAlias = Mapping[str, Any] | pd.Series | Sequence[Any] | np.ndarray


class Graph:
    """Regions by name, whether each was tested on each side, and the edges that were found."""

    def __init__(
        self, statistics: Statistics, sides: Sequence[tuple[str, ...]], found: Indices
    ) -> None:
        self._symmetric = statistics.symmetric
        self._names = pd.Index(dict.fromkeys(n for side in sides for n in side), name="region")
        self._places = [self._names.get_indexer(side) for side in sides]
        ends = [place[axis] for place, axis in zip(self._places, statistics.index, strict=False)]
        self._ends = np.array([end[found] for end in ends])
        self._tested = np.zeros((len(sides), len(self._names)), bool)
        for flags, place, end in zip(self._tested, self._places, ends, strict=True):
            flags[end[np.isfinite(statistics.pvalue)] if statistics.cutoff is None else place] = 1
        if self._symmetric:
            self._tested[:] = self._tested.any(axis=0)

    def degree(self, side: str | None) -> pd.Series:
        """See `Edges.degree`."""
        if side not in (None, "a", "b"):
            raise InputError(f'side must be "a", "b" or None, not {side!r}.')
        names, ends = self._names, self._ends
        if side is None or self._symmetric:
            shown: Indices = np.arange(len(names))
            touched = np.r_[ends[0], ends[-1][ends[-1] != ends[0]]]
            known = self._tested.any(axis=0)
        else:
            axis = 0 if side == "a" else -1
            shown, touched, known = self._places[axis], ends[axis], self._tested[axis]
        counts = pd.Series(np.bincount(touched, minlength=len(names)), names, name="degree")
        return counts.where(known).iloc[shown]

    def between_networks(self, networks: Networks, n_permutations: int, seed: int) -> pd.DataFrame:
        """See `Edges.between_networks`."""
        if len(self._places) == 1:
            raise InputError("These are tests of single regions; only edges join networks.")
        if n_permutations < 1:
            raise InputError(f"n_permutations must be 1 or more, not {n_permutations}.")
        labels, titles = pd.factorize(self._by_region(networks).where(self._tested.any(axis=0)))
        if not 0 < len(titles) <= MOST_NETWORKS:
            raise InputError(
                f"networks puts the tested regions in {len(titles)} networks; give 1 to "
                f"{MOST_NETWORKS}, by region name (such as {self._names[0]!r})."
            )
        first, second, columns = network_counts(
            labels, self._tested, self._ends, self._symmetric, n_permutations, seed
        )
        table = pd.DataFrame({"network_a": titles[first], "network_b": titles[second], **columns})
        table.insert(6, "q", benjamini_hochberg(columns["p"], len(table)))
        return table

    def _by_region(self, networks: Networks) -> pd.Series:
        if isinstance(networks, Mapping | pd.Series):
            named = pd.Series(networks).rename(index=str)
            if named.index.has_duplicates:
                twice = named.index[named.index.duplicated()][0]
                raise InputError(f"networks lists region {twice!r} twice; give each one network.")
            return named.reindex(self._names)
        if np.shape(networks) != self._names.shape:
            raise InputError(
                f"networks has shape {np.shape(networks)}; give a label for each of "
                f"{len(self._names)} regions, or a mapping from region name to network."
            )
        return pd.Series(networks, self._names)
