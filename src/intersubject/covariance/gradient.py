"""The STRINGS gradient as the cross covariance plus a term of low rank, and scans of it."""

from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.covariance.tiles import (
    Entries,
    column_norms,
    large_products,
    products_at,
    screen_products,
)

# The most entries that one scan returns. Any are enough to tell the solver where to look next.
SCAN_LIMIT = 1_000_000
MAX_CONFIRMED = 10_000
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


def balanced_factors(left: Floats, core: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return P and Q with Pᵀ Q = leftᵀ core right, and columns as short as possible on the whole.

    Short columns let Cauchy–Schwarz rule out most entries of Pᵀ Q unseen.
    """
    if not core.size:
        return left[:0], right[:0]
    # Whitening either side first keeps strongly correlated rows from inflating the norms.
    roots = []
    for side in (left, right):
        gram = side @ side.T
        gram.flat[:: len(gram) + 1] += 1e-6 * gram.trace() or 1.0
        roots.append(np.linalg.cholesky(gram))
    u, spread, vt = np.linalg.svd(roots[0].T @ core @ roots[1], full_matrices=False)
    first = np.linalg.solve(roots[0].T, u * np.sqrt(spread))
    second = np.linalg.solve(roots[1].T, vt.T * np.sqrt(spread))
    return (left.T @ first).T, (right.T @ second).T


def low_rank_above(p: Floats, q: Floats, bound: float) -> Entries:
    """Like `large_products` for balanced factors, but scans only their leading rows if it can."""
    for rank in 16, 32, 64, 128:
        tail = float(column_norms(p[rank:]).max() * column_norms(q[rank:]).max())
        if rank < len(p) and tail < TAIL_SHARE * bound:
            rows, columns, _, floor, _ = screen_products(
                p[:rank], q[:rank], bound - tail, SCAN_LIMIT
            )
            overflowed = floor > bound - tail
            if overflowed and floor < bound + tail:
                break
            values = products_at(p, q, rows, columns)
            over = np.abs(values) > bound
            floor = floor + tail if overflowed else bound
            return Entries(rows[over], columns[over], values[over], floor, 0.0)
    return large_products(p, q, bound, SCAN_LIMIT)


class CrossBlock(NamedTuple):
    """XᵀY / n + PᵀQ, leaving out the rows and columns that are `skipped` (zero in P and Q).

    `largest` lists the large entries of XᵀY / n. Any other entry can pass a bound only where the
    low-rank term is large too, so the data is seldom scanned again.
    """

    x: Floats
    y: Floats
    p: Floats
    q: Floats
    largest: Entries
    skipped: tuple[Flags, Flags]

    def listed_above(self, bound: float) -> Entries:
        """Return the entries above `bound` among those in `largest`."""
        rows, columns, values, _, error = self.largest
        margin = bound - error
        reach = column_norms(self.p)[rows] * column_norms(self.q)[columns]
        near = np.flatnonzero(np.abs(values) + reach > margin)
        near = near[~self.skipped[0][rows[near]] & ~self.skipped[1][columns[near]]]
        rough = np.abs(values[near] + products_at(self.p, self.q, rows[near], columns[near]))
        over = np.flatnonzero(rough > margin)
        if len(over) > MAX_CONFIRMED:
            # Far from the solution, where the worst few are all that the solver can use.
            worst = over[np.argpartition(rough[over], -MAX_CONFIRMED)[-MAX_CONFIRMED:]]
            over = np.union1d(worst, over[rough[over] >= rough.max() - 2 * error])
        return self._confirmed(rows[near[over]], columns[near[over]], bound)

    def unlisted_above(self, bound: float) -> Entries:
        """Return entries above `bound` that include the worst of those not in `largest`."""
        slack = bound - self.largest.floor
        if slack > 0:
            lifted = low_rank_above(self.p, self.q, slack)
            if lifted.floor <= slack:
                return self._confirmed(lifted.rows, lifted.columns, bound)
        left = _stacked(self.x, self.p, ~self.skipped[0] / len(self.x))
        right = _stacked(self.y, self.q, 1.0 * ~self.skipped[1])
        return large_products(left, right, bound, SCAN_LIMIT)

    def _confirmed(self, rows: Indices, columns: Indices, bound: float) -> Entries:
        values = products_at(self.x, self.y, rows, columns) / len(self.x)
        values += products_at(self.p, self.q, rows, columns)
        over = np.abs(values) > bound
        return Entries(rows[over], columns[over], values[over], bound, 0.0)


def _stacked(data: Floats, factor: Floats, weights: Floats) -> Floats:
    stacked = np.empty((len(data) + len(factor), data.shape[1]), order="F")
    np.multiply(data, weights, out=stacked[: len(data)])
    stacked[len(data) :] = factor
    return stacked
