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
        loadings = _loadings(gradient, self.matrix[gradient.nodes], self.groups)
        excess = np.full(len(self.groups), -np.inf)
        excess[idle] = _excess(gradient, loadings, self.groups, idle, nodes, self.matrix[idle])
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
        nodes = gradient.nodes
        rows = self._rows_of(nodes)
        loadings = _loadings(gradient, rows, self.groups)
        # The columns that Θ uses are the heavy ones, so they are checked whole and not scanned.
        strips = np.array_split(np.arange(len(self.groups)), len(self.groups) // 2048 + 1)
        excess = np.concatenate(
            [_excess(gradient, loadings, self.groups, s, nodes, rows.T[s]) for s in strips]
        )
        loadings[:, nodes] = 0.0

        def record(a: int, b: int, found: Entries, bound: float) -> None:
            ends = found.rows + self._starts[a], found.columns + self._starts[b]
            off_diagonal = ends[0] != ends[1]
            # A scan that overflowed vouches only for its floor.
            sizes = np.maximum(np.abs(found.values[off_diagonal]), found.floor)
            for end in ends:
                np.maximum.at(excess, end[off_diagonal], sizes - bound)
            excess[working] = -np.inf

        blocks = {pair: self._cross_block(*pair, gradient, loadings) for pair in self._pairs()}
        for pair, block in blocks.items():
            record(*pair, block.listed_above(gradient.cross_bound), gradient.cross_bound)
        if excess.max() > gradient.tol:
            return excess
        for a in range(len(self.blocks)):
            factors = self._factors(a, a, gradient, loadings)
            found = low_rank_above(*factors, gradient.within_bound)
            record(a, a, found, gradient.within_bound)
        for pair, block in blocks.items():
            if excess.max() <= gradient.tol:
                record(*pair, block.unlisted_above(gradient.cross_bound), gradient.cross_bound)
        return excess

    def _factors(
        self, a: int, b: int, gradient: Gradient, loadings: Floats
    ) -> tuple[Floats, Floats]:
        """Return P and Q such that PᵀQ is the low-rank term between two groups."""
        first, second = (self.groups[gradient.nodes] == group for group in (a, b))
        return balanced_factors(
            loadings[first, self._starts[a] : self._starts[a + 1]],
            gradient.core[np.ix_(first, second)],
            loadings[second, self._starts[b] : self._starts[b + 1]],
        )

    def _cross_block(self, a: int, b: int, gradient: Gradient, loadings: Floats) -> CrossBlock:
        used = np.isin(np.arange(len(self.groups)), gradient.nodes)
        return CrossBlock(
            self.blocks[a],
            self.blocks[b],
            *self._factors(a, b, gradient, loadings),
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

    def _rows_of(self, nodes: Indices) -> Floats:
        """Return `S[nodes]`, reusing the rows of the last call."""
        new = np.array([node for node in nodes if node not in self._rows], dtype=np.intp)
        chosen = self._columns(new) / len(self.blocks[0])
        fresh = np.hstack([chosen @ block for block in self.blocks])
        known = self._rows | dict(zip(new, fresh, strict=True))
        rows = np.array([known[node] for node in nodes]).reshape(len(nodes), len(self.groups))
        self._rows = dict(zip(nodes, rows, strict=True))
        return rows


Covariance = MatrixCovariance | DataCovariance


def covariance_of(blocks: Sequence[Floats]) -> Covariance:
    """Return S = XᵀX / n for these blocks of columns, in whichever form is quicker to solve."""
    sizes = [block.shape[1] for block in blocks]
    if sum(sizes) > MAX_MATRIX_COLUMNS:
        return DataCovariance(blocks)
    data = np.hstack(blocks, dtype=np.float64)
    return MatrixCovariance(data.T @ data / len(data), np.repeat(np.arange(len(sizes)), sizes))


def _loadings(gradient: Gradient, rows: Floats, groups: Indices) -> Floats:
    """Return `(D + ridge I)[gradient.nodes]`, given those rows of S."""
    loadings = rows * (groups[gradient.nodes, None] == groups)
    loadings[np.arange(len(rows)), gradient.nodes] += gradient.ridge
    return loadings


def _excess(
    gradient: Gradient,
    loadings: Floats,
    groups: Indices,
    rows: Indices,
    columns: Indices,
    block: Floats,
) -> Floats:
    """Return the most by which |G| passes its bound in each row: on its diagonal or in `columns`.

    `block` is `S[rows][:, columns]`.
    """
    own = loadings.T[rows]
    pushed = own @ gradient.core
    diagonal = np.abs(np.vecdot(pushed, own) - gradient.ridge) - gradient.within_bound
    same = groups[rows, None] == groups[columns]
    values = pushed @ loadings.take(columns, axis=1)
    values += block * ~same
    np.abs(values, out=values)
    values[rows[:, None] == columns] = 0.0
    if gradient.within_bound != gradient.cross_bound:
        values[same] += gradient.cross_bound - gradient.within_bound
    return np.maximum(values.max(axis=1, initial=0.0) - gradient.cross_bound, diagonal)
