"""The STRINGS gradient as the cross covariance plus a term of low rank, and scans of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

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
# Any whitening gives the same product, so a sample of this many columns serves to choose it.
WHITENING_COLUMNS = 6000


@dataclass(frozen=True, eq=False)
class Gradient:
    """G = S − W in the columns that Θ does not use, and the bounds on |G|.

    Let A be the `nodes` that Θ uses, and R = D + ridge I. From W = (I + R Θ)⁻¹ R, for unused j, k:

        W_Aj = (I − W_AA Θ) R_Aj        W_jk = R_jk − (Θ R_Aj)ᵀ W_Ak

    A bound counts as met if it is passed by no more than `tol`.

    Attributes:
        theta: Θ among the nodes.
        fitted: W among the nodes.
    """

    nodes: Indices
    theta: sparse.csr_array
    fitted: Floats
    ridge: float
    cross_bound: float
    within_bound: float
    tol: float

    @cached_property
    def transfer(self) -> Floats:
        """I − W_AA Θ."""
        return np.eye(len(self.nodes)) - (self.theta @ self.fitted).T

    @cached_property
    def core(self) -> Floats:
        """K = Θ − Θ W_AA Θ, so that W_jk = R_jk − R_jA K R_Ak."""
        return self.theta @ self.transfer

    def column_excess(self, own: Indices, block: Floats) -> tuple[Floats, Floats]:
        """Return W_Aj for some unused columns j of one group, and by how much |G_Aj| is too large.

        Args:
            own: Where that group's nodes stand among `nodes`.
            block: S_Aj.
        """
        fitted = self.transfer[:, own] @ block[own]
        bounds = np.full(len(self.nodes), self.cross_bound)
        bounds[own] = self.within_bound
        excess = np.subtract(block, fitted)
        np.abs(excess, out=excess)
        excess -= bounds[:, None]
        return fitted, excess.max(axis=0, initial=-self.cross_bound)


def balanced_factors(left: Floats, core: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return P and Q with Pᵀ Q = leftᵀ core right, and columns as short as possible on the whole.

    Short columns let Cauchy–Schwarz rule out most entries of Pᵀ Q unseen.
    """
    if not core.size:
        return left[:0], right[:0]
    # Whitening either side first keeps strongly correlated rows from inflating the norms.
    roots = []
    for side in (left,) if left is right else (left, right):
        sample = np.ascontiguousarray(side[:, :: side.shape[1] // WHITENING_COLUMNS + 1])
        gram = sample @ sample.T
        gram.flat[:: len(gram) + 1] += 1e-6 * gram.trace() or 1.0
        roots.append(np.linalg.cholesky(gram))
    if left is right:
        spread, u = np.linalg.eigh(roots[0].T @ core @ roots[0])
        order = np.argsort(-np.abs(spread))
        first = np.linalg.solve(roots[0].T, u * np.sqrt(np.abs(spread)))[:, order]
        factor = (left.T @ first).T
        return factor, factor * np.sign(spread[order, None])
    u, spread, vt = np.linalg.svd(roots[0].T @ core @ roots[1], full_matrices=False)
    # Its rank is at most the number of nodes with an edge. The other values are rounding.
    rank = np.count_nonzero(spread > 1e-14 * spread[0])
    u, spread, vt = u[:, :rank], spread[:rank], vt[:rank]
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

    def unlisted_above(self, bound: float) -> Iterable[Entries]:
        """Return entries above `bound` that include the worst of those not in `largest`."""
        lifted = self.lifted_above(bound)
        return self.rescanned_above(bound) if lifted is None else [lifted]

    def lifted_above(self, bound: float) -> Entries | None:
        """Find them from the low-rank term alone, or return None if it rules out too few."""
        slack = bound - self.largest.floor
        if slack <= 0 or (lifted := low_rank_above(self.p, self.q, slack)).floor > slack:
            return None
        return self._confirmed(lifted.rows, lifted.columns, bound)

    def rescanned_above(self, bound: float) -> Iterator[Entries]:
        """Find them by a new scan of the data."""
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
