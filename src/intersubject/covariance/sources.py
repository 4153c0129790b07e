"""A covariance S whose columns fall into groups, served block by block.

D is the block diagonal of S, so S − D holds the cross blocks alone.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from intersubject.arrays import Floats, Indices
from intersubject.covariance.gradient import (
    CrossBlock,
    Gradient,
    balanced_factors,
    low_rank_above,
)
from intersubject.covariance.tiles import Entries, products_at, screen_products

# Up to this many columns it is quicker to form S than to scan the data.
MAX_MATRIX_COLUMNS = 2000
# How many of the largest cross covariances are remembered, for each column.
REMEMBERED = 48


class MatrixCovariance:
    """A symmetric positive semi-definite matrix, with a group label for each column."""

    def __init__(self, matrix: Floats, groups: ArrayLike) -> None:
        self.matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        self.groups: Indices = np.unique(np.asarray(groups), return_inverse=True)[1]

    @cached_property
    def alpha_max(self) -> float:
        """The largest absolute cross covariance: the least penalty that leaves no edge."""
        return float(np.abs(self.matrix * (self.groups[:, None] != self.groups)).max())

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Return `S[rows][:, columns]`."""
        return self.matrix[rows].take(columns, axis=1)

    def excess(self, gradient: Gradient, working: Indices) -> Floats:
        """Return the most by which |G| passes its bound in each row, or −∞ for working rows."""
        nodes = np.arange(len(self.groups))
        idle = np.delete(nodes, working)
        used = self.matrix[gradient.nodes]
        excess = np.full(len(nodes), -np.inf)
        excess[idle] = gradient.excess(
            self.groups, (idle, used[:, idle]), (nodes, used), self.matrix[idle]
        )
        return excess


class DataCovariance:
    """S = XᵀX / n, where X is the blocks side by side, one for each group. S is never formed."""

    def __init__(self, blocks: Sequence[Floats]) -> None:
        self.blocks = [np.asfortranarray(block, dtype=np.float64) for block in blocks]
        sizes = [block.shape[1] for block in blocks]
        self.groups: Indices = np.repeat(np.arange(len(sizes)), sizes)
        self._starts = np.cumsum([0, *sizes])
        self._rows: dict[int, Floats] = {}
        self._largest: dict[tuple[int, int], Entries] = {}

    @cached_property
    def alpha_max(self) -> float:
        """The largest absolute cross covariance: the least penalty that leaves no edge."""
        best = 0.0
        for a, b in self._pairs():
            listed, x, y = self._largest_between(a, b), self.blocks[a], self.blocks[b]
            sizes = np.abs(listed.values)
            top = sizes >= sizes.max(initial=0.0) - 2 * listed.error
            exact = products_at(x, y, listed.rows[top], listed.columns[top])
            # The floor decides only if the list overflowed with ties.
            best = max(best, np.abs(exact).max(initial=0.0) / len(x), listed.floor)
        return float(best)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Return `S[rows][:, columns]`."""
        left = self._columns(rows)
        right = left if rows is columns else self._columns(columns)
        return left @ right.T / left.shape[1]

    def excess(self, gradient: Gradient, working: Indices) -> Floats:
        """Return the most by which |G| passes its bound in each row, or −∞ for working rows.

        The search may stop at the first values above `gradient.tol`. If it finds none, then the
        largest value is the worst of all, or is negative.
        """
        nodes, groups = gradient.nodes, self.groups
        self._keep_rows(nodes)
        # The columns that Θ uses are the heavy ones, so they are checked whole and not scanned.
        excess = np.empty(len(groups))
        among = self._kept(nodes, nodes)
        for strip in np.array_split(np.arange(len(groups)), len(groups) // 2048 + 1):
            block = self._kept(nodes, slice(strip[0], strip[-1] + 1))
            excess[strip] = gradient.excess(groups, (strip, block), (nodes, among), block.T)

        def record(a: int, b: int, found: Entries, bound: float) -> None:
            ends = found.rows + self._starts[a], found.columns + self._starts[b]
            off_diagonal = ends[0] != ends[1]
            # A scan that overflowed vouches only for its floor.
            sizes = np.maximum(np.abs(found.values[off_diagonal]), found.floor)
            for end in ends:
                np.maximum.at(excess, end[off_diagonal], sizes - bound)
            excess[working] = -np.inf

        # The searches run from the cheapest to the dearest.
        bound = gradient.cross_bound
        blocks = {pair: self._cross_block(*pair, gradient) for pair in self._pairs()}
        for pair, cross in blocks.items():
            record(*pair, cross.listed_above(bound, least=bound), bound)
        for a in range(len(self.blocks)):
            if excess.max() <= gradient.tol:
                found = low_rank_above(*self._factors(a, a, gradient), gradient.within_bound)
                record(a, a, found, gradient.within_bound)
        for pair, cross in blocks.items():
            if excess.max() <= gradient.tol:
                record(*pair, cross.listed_above(bound, least=0.0), bound)
            if excess.max() <= gradient.tol:
                for found in cross.unlisted_above(bound):
                    record(*pair, found, bound)
        return excess

    def _factors(self, a: int, b: int, gradient: Gradient) -> tuple[Floats, Floats]:
        """Return P and Q, where PᵀQ is the low-rank term between two groups' unused columns."""
        inside, loadings = {}, {}
        for group in {a, b}:
            inside[group] = self.groups[gradient.nodes] == group
            own, start = gradient.nodes[inside[group]], self._starts[group]
            loadings[group] = self._kept(own, slice(start, self._starts[group + 1]))
            loadings[group][:, own - start] = 0.0
        core = gradient.core[np.ix_(inside[a], inside[b])]
        return balanced_factors(loadings[a], core, loadings[b])

    def _cross_block(self, a: int, b: int, gradient: Gradient) -> CrossBlock:
        used = np.isin(np.arange(len(self.groups)), gradient.nodes)
        return CrossBlock(
            self.blocks[a],
            self.blocks[b],
            *self._factors(a, b, gradient),
            self._largest_between(a, b),
            (used[self.groups == a], used[self.groups == b]),
        )

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.blocks)), 2))

    def _largest_between(self, a: int, b: int) -> Entries:
        """Return the largest covariances between two groups, from the one scan of their data."""
        if (a, b) not in self._largest:
            x, y = self.blocks[a], self.blocks[b]
            found = screen_products(x, y, 0.0, REMEMBERED * (x.shape[1] + y.shape[1]))
            rows, columns, values, floor, error = found
            n = len(x)
            self._largest[a, b] = Entries(rows, columns, values / n, floor / n, error / n)
        return self._largest[a, b]

    def _columns(self, nodes: Indices) -> Floats:
        """Return the data of these nodes, one to a row."""
        chosen = np.empty((len(nodes), len(self.blocks[0])))
        for group, block in enumerate(self.blocks):
            inside = self.groups[nodes] == group
            chosen[inside] = block.T[nodes[inside] - self._starts[group]]
        return chosen

    def _keep_rows(self, nodes: Indices) -> None:
        """Hold these rows of S and no others, computing only those that are new."""
        self._rows = {node: self._rows[node] for node in nodes if node in self._rows}
        new = np.setdiff1d(nodes, np.array(list(self._rows), dtype=np.intp))
        chosen = self._columns(new) / len(self.blocks[0])
        products = [chosen @ block for block in self.blocks]
        for place, node in enumerate(new):
            self._rows[node] = np.concatenate([product[place] for product in products])

    def _kept(self, nodes: Indices, columns: Indices | slice) -> Floats:
        """Return `S[nodes][:, columns]` from the rows held."""
        width = len(self.groups[columns])
        return np.array([self._rows[node][columns] for node in nodes]).reshape(len(nodes), width)


Covariance = MatrixCovariance | DataCovariance


def covariance_of(blocks: Sequence[Floats]) -> Covariance:
    """Return S = XᵀX / n for these blocks of columns, in whichever form is quicker to solve."""
    sizes = [block.shape[1] for block in blocks]
    if sum(sizes) > MAX_MATRIX_COLUMNS:
        return DataCovariance(blocks)
    data = np.hstack(blocks, dtype=np.float64)
    return MatrixCovariance(data.T @ data / len(data), np.repeat(np.arange(len(sizes)), sizes))
