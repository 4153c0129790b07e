"""The STRINGS gradient as the cross covariance plus a term of low rank, and scans of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.moments.tiles import (
    Entries,
    column_norms,
    large_products,
    products_at,
    screen_products,
)

# The most entries that one scan returns. Any are enough to tell the solver where to look next.
SCAN_LIMIT = 1_000_000
MAX_CONFIRMED = 10_000
# A second scan of the data copies this many columns of each side at a time.
PANEL = 6144
# The share of a bound that may be given up to leave the weak components out of a scan.
TAIL_SHARE = 0.05


class Gradient(NamedTuple):
    """G = S − R + R[:, nodes] @ core @ R[nodes], where R = D + ridge I, and the bounds on |G|.

    A bound counts as met if it is passed by no more than `tol`.
    """

    nodes: Indices
    core: Floats
    ridge: float
    cross_bound: float
    within_bound: float
    tol: float

    def excess(
        self,
        groups: Indices,
        rows: tuple[Indices, Floats],
        columns: tuple[Indices, Floats],
        block: Floats,
    ) -> Floats:
        """Return the most by which |G| passes its bound in each row, diagonal entry included.

        Args:
            groups: The group of every node.
            rows: Some nodes, and those columns of `S[self.nodes]`.
            columns: The same for the nodes that they are checked against.
            block: S between the two.
        """
        left, right = (
            part * (groups[self.nodes, None] == groups[chosen]) for chosen, part in (rows, columns)
        )
        if self.ridge:
            left += self.ridge * (self.nodes[:, None] == rows[0])
            right += self.ridge * (self.nodes[:, None] == columns[0])
        # Rows of one group meet only that group's nodes.
        met = np.flatnonzero(np.isin(groups[self.nodes], groups[rows[0]]))
        left, core = left[met], self.core[met]
        diagonal = np.einsum("ij,ij->j", core[:, met] @ left, left)
        diagonal = np.abs(diagonal - self.ridge) - self.within_bound
        same = groups[rows[0], None] == groups[columns[0]]
        values = left.T @ (core @ right)
        np.add(values, block, out=values, where=~same)
        np.abs(values, out=values)
        values[np.intersect1d(rows[0], columns[0], True, True)[1:]] = 0.0
        if self.within_bound != self.cross_bound:
            values[same] += self.cross_bound - self.within_bound
        return np.maximum(values.max(axis=1, initial=0.0) - self.cross_bound, diagonal)


def balanced_factors(left: Floats, core: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return P and Q with Pᵀ Q = leftᵀ core right, and columns as short as possible on the whole.

    Short columns let Cauchy–Schwarz rule out most entries of Pᵀ Q unseen.
    """
    if not core.size:
        return left[:0], right[:0]
    # Whitening either side first keeps strongly correlated rows from inflating the norms.
    roots = []
    for side in (left,) if left is right else (left, right):
        gram = side @ side.T
        gram.flat[:: len(gram) + 1] += 1e-6 * gram.trace() or 1.0
        roots.append(np.linalg.cholesky(gram))
    if left is right:
        spread, u = np.linalg.eigh(roots[0].T @ core @ roots[0])
        order = np.argsort(-np.abs(spread))
        first = np.linalg.solve(roots[0].T, u * np.sqrt(np.abs(spread)))[:, order]
        factor = (left.T @ first).T
        return factor, factor * np.sign(spread[order, None])
    u, spread, vt = np.linalg.svd(roots[0].T @ core @ roots[1], full_matrices=False)
    first = np.linalg.solve(roots[0].T, u * np.sqrt(spread))
    second = np.linalg.solve(roots[1].T, vt.T * np.sqrt(spread))
    return (left.T @ first).T, (right.T @ second).T


def low_rank_above(p: Floats, q: Floats, bound: float) -> Entries:
    """Like `large_products` for balanced factors, but scans only their leading rows if it can."""
    leading, tail = _leading(p, q, bound)
    rows, columns, _, floor, _ = screen_products(*leading, bound - tail, SCAN_LIMIT)
    overflowed = floor > bound - tail
    if overflowed and floor < bound + tail:
        # The scan is full of entries that may prove harmless, and could hide one that is not.
        return large_products(p, q, bound, SCAN_LIMIT)
    values = products_at(p, q, rows, columns)
    over = (np.abs(values) > bound) | overflowed
    floor = floor + tail if overflowed else bound
    return Entries(rows[over], columns[over], values[over], floor, 0.0)


def _leading(p: Floats, q: Floats, bound: float) -> tuple[tuple[Floats, Floats], float]:
    """Return the few rows that matter next to `bound`, and the most that the others can add."""
    for rank in 16, 32, 64, 128:
        tail = float(column_norms(p[rank:]).max() * column_norms(q[rank:]).max())
        if tail < TAIL_SHARE * bound:
            return (np.asfortranarray(p[:rank]), np.asfortranarray(q[:rank])), tail
    return (p, q), 0.0


class CrossBlock(NamedTuple):
    """R + PᵀQ, leaving out the rows and columns that are `skipped` (zero in P and Q).

    R is XᵀY / n less the product of the `strong` factors, and `largest` lists its large entries.
    Any other entry can pass a bound only where the low-rank term is large too, so the data is
    seldom scanned again.
    """

    x: Floats
    y: Floats
    p: Floats
    q: Floats
    strong: tuple[Floats, Floats]
    largest: Entries
    skipped: tuple[Flags, Flags]

    def listed_above(self, bound: float, least: float) -> Entries:
        """Return the worst entries above `bound`, of those in `largest` that exceed `least`."""
        rows, columns, values, _, error = self.largest
        near = np.flatnonzero(np.abs(values) >= least)
        rows, columns, values = rows[near], columns[near], values[near]
        reach = column_norms(self.p)[rows] * column_norms(self.q)[columns]
        near = np.flatnonzero(np.abs(values) + reach > bound - error)
        near = near[~self.skipped[0][rows[near]] & ~self.skipped[1][columns[near]]]
        leading, tail = _leading(self.p, self.q, bound)
        error += tail
        rough = np.abs(values[near] + products_at(*leading, rows[near], columns[near]))
        over = np.flatnonzero(rough > bound - error)
        if len(over) > MAX_CONFIRMED:
            # Far from the solution, where the worst few are all that the solver can use.
            worst = over[np.argpartition(rough[over], -MAX_CONFIRMED)[-MAX_CONFIRMED:]]
            over = np.union1d(worst, over[rough[over] >= rough.max() - 2 * error])
        return self._confirmed(rows[near[over]], columns[near[over]], bound)

    def unlisted_above(self, bound: float) -> Iterator[Entries]:
        """Yield entries above `bound` that include the worst of those not in `largest`."""
        slack = bound - self.largest.floor
        if slack > 0:
            lifted = low_rank_above(self.p, self.q, slack)
            if lifted.floor <= slack:
                yield self._confirmed(lifted.rows, lifted.columns, bound)
                return
        for top in range(0, self.x.shape[1], PANEL):
            left = _panel(self.x, -self.strong[0], self.p, self.skipped[0], top)
            for side in range(0, self.y.shape[1], PANEL):
                right = _panel(self.y, self.strong[1], self.q, self.skipped[1], side)
                found = large_products(left, right, bound, SCAN_LIMIT)
                yield found._replace(rows=found.rows + top, columns=found.columns + side)

    def _confirmed(self, rows: Indices, columns: Indices, bound: float) -> Entries:
        values = products_at(self.x, self.y, rows, columns) / len(self.x)
        values += products_at(self.p, self.q, rows, columns)
        values -= products_at(*self.strong, rows, columns)
        over = np.abs(values) > bound
        return Entries(rows[over], columns[over], values[over], bound, 0.0)


def _panel(data: Floats, strong: Floats, factor: Floats, skipped: Flags, start: int) -> Floats:
    """Return some columns of the data over √n, with those of the factors beneath them."""
    part = slice(start, start + PANEL)
    own = np.vstack([data[:, part] / len(data) ** 0.5, strong[:, part]]) * ~skipped[part]
    return np.hstack([own.T, factor.T[part]]).T
