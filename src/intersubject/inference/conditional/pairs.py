"""Sets of pairs of nodes, so that one formula serves a whole block and a list of candidates."""

from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.moments.tiles import products_at


class Block(NamedTuple):
    """Every node of `first` with every node of `second`. Values are matrices."""

    first: Indices
    second: Indices

    def ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a value for each node at both ends of each pair, ready to broadcast."""
        return values[self.first, None], values[self.second]

    def dot(self, left: Floats, right: Floats) -> Floats:
        """Return, for each pair, the product of the first end's column with the second's."""
        return _columns(left, self.first).T @ _columns(right, self.second)


class Listed(NamedTuple):
    """`first[i]` with `second[i]`. Values are vectors."""

    first: Indices
    second: Indices

    def ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a value for each node at both ends of each pair."""
        return values[self.first], values[self.second]

    def dot(self, left: Floats, right: Floats) -> Floats:
        """Return, for each pair, the product of the first end's column with the second's."""
        return products_at(left, right, self.first, self.second)

    def nodes(self, chosen: Indices) -> Indices:
        """Return the nodes of some of the pairs, once each, in those pairs' order."""
        nodes = np.column_stack([self.first[chosen], self.second[chosen]]).ravel()
        return nodes[np.sort(np.unique(nodes, return_index=True)[1])]


Pairs = Block | Listed


def _columns(values: Floats, nodes: Indices) -> Floats:
    """Return some columns, without a copy if they are all of them in order."""
    return values if np.array_equal(nodes, np.arange(values.shape[1])) else values[:, nodes]
