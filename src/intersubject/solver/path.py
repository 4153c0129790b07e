"""Solve STRINGS at one penalty or along a path, on a working set of nodes that grows as needed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from intersubject.arrays import Floats, Indices
from intersubject.errors import ConvergenceError
from intersubject.memory import require_memory
from intersubject.moments.gradient import Gradient
from intersubject.moments.sources import Covariance, DataCovariance
from intersubject.parallel import single_blas_thread
from intersubject.solver.newton import Subproblem

MAX_ITERATIONS = 500
# Steps in a row that may fail to lower the violation on one working set.
PATIENCE = 40
# The working set grows by its own size in a round, but by at least this and at most LARGE_SET.
MIN_GROWTH = 200
# Past this size, carrying unused nodes costs more than finding some of them again.
LARGE_SET = 600
# While nodes are still being added, solve only to this share of their violation.
LOOSENESS = 0.2
# Where a check reads the data, nodes within this share of the penalty join too, to save rounds.
NEARLY = 0.1


@dataclass(frozen=True)
class Solution:
    """The STRINGS estimate at one penalty.

    Attributes:
        theta: The sparse symmetric estimate. Its cross blocks estimate the precision matrix's.
        alpha: The penalty.
        kkt_violation: The largest violation of the optimality conditions, over all entries.
        nodes: The columns that have a link to another group, in increasing order.
        n_iterations: Newton steps taken.
        n_sweeps: Sweeps of coordinate descent, summed over those steps.
    """

    theta: sparse.csr_array
    alpha: float
    kkt_violation: float
    nodes: Indices
    n_iterations: int
    n_sweeps: int


def solve(
    source: Covariance,
    alpha: float,
    *,
    tol: float = 1e-6,
    start: Solution | None = None,
    ridge: float = 0.0,
    penalise_within: bool = True,
) -> Solution:
    """Minimise tr(Θ S) − logdet(I + (D + ridge I) Θ) + alpha ‖Θ‖₁ to a violation of `tol`.

    Without `penalise_within` the penalty covers only the cross blocks, and `ridge` must be zero.

    Raises:
        ConvergenceError: `tol` could not be reached.
    """
    guesses = [] if start is None else [start.theta]
    return _Solver(source, tol, ridge, penalise_within).solve(alpha, guesses)


def solve_path(
    source: Covariance,
    alphas: Iterable[float],
    *,
    tol: float = 1e-6,
    ridge: float = 0.0,
    penalise_within: bool = True,
) -> Iterator[Solution]:
    """Yield `solve` at each penalty in turn, lazily. Decreasing penalties are fastest."""
    solver = _Solver(source, tol, ridge, penalise_within)
    recent: list[Solution] = []
    for alpha in alphas:
        guesses = [solution.theta for solution in recent[:1]]
        if len(recent) == 2 and alpha < recent[0].alpha < recent[1].alpha:
            guesses.insert(0, _extrapolated(recent[0], recent[1], alpha))
        recent = [solver.solve(alpha, guesses), *recent[:1]]
        yield recent[0]


def in_units(tol: float, alpha: float) -> float:
    """Tighten `tol` for a covariance in tiny units, where it would accept any answer."""
    return tol * min(1.0, 100 * alpha)


def _extrapolated(last: Solution, before: Solution, alpha: float) -> sparse.csr_array:
    """Follow the secant through two solutions, stopping each entry at zero."""
    reach = min(np.log(alpha / last.alpha) / np.log(last.alpha / before.alpha), 1.0)
    guess = (1 + reach) * last.theta - reach * before.theta
    return guess.multiply(guess.multiply(last.theta) > 0)


class _Solver:
    """Solves one source at any penalty, and keeps what its last check saw of the idle nodes."""

    def __init__(self, source: Covariance, tol: float, ridge: float, penalise_within: bool) -> None:
        self.source, self.tol = source, tol
        self.ridge, self.penalise_within = ridge, penalise_within
        # The largest gradient in each idle node's row. It only guides the next working set.
        self.peaks: Floats = np.zeros(len(source.groups))

    def solve(self, alpha: float, guesses: list[sparse.csr_array]) -> Solution:
        groups = self.source.groups
        tol = in_units(self.tol, alpha)
        theta = guesses[-1] if guesses else sparse.csr_array((len(groups), len(groups)))
        working: Indices = np.flatnonzero(np.diff(theta.indptr))
        excess = self.peaks - alpha
        excess[working] = -np.inf
        margin = NEARLY * alpha * isinstance(self.source, DataCovariance)
        problem = None
        violations = np.zeros(len(groups), dtype=int)
        sweeps: list[int] = []
        while True:
            room = max(MIN_GROWTH, min(len(working), LARGE_SET))
            added, crowded = _worst(excess, tol, margin, room)
            target = max(tol, LOOSENESS * excess.max()) if crowded else tol
            # These matrices are too small for a second BLAS thread to pay.
            with single_blas_thread:
                if len(added) or (problem is None and len(working)):
                    if len(working) > LARGE_SET:
                        # A node that has violated twice stays, so the rounds cannot cycle.
                        idle = (np.diff(theta.indptr) == 0) & (violations < 2)
                        unused = working[idle[working]]
                        working = np.setdiff1d(working, unused)
                    working = np.union1d(working, added)
                    violations[added] += excess[added] > tol
                    problem = None  # Its matrices would otherwise be held beside the next one's.
                    problem = self._subproblem(working, alpha, guesses)
                if problem is not None:
                    sweeps += _converge(problem, target, alpha)
                    theta = _embedded(problem, working, len(groups))
                    guesses = [theta]
            excess = self._idle_excess(problem, working, alpha, tol)
            violation = max(float(excess.max()), 0.0, problem.violation if problem else 0.0)
            if violation <= tol:
                rows, columns = theta.nonzero()
                nodes = np.unique(rows[groups[rows] != groups[columns]]).astype(np.intp)
                return Solution(theta, float(alpha), violation, nodes, len(sweeps), sum(sweeps))

    def _subproblem(
        self, working: Indices, alpha: float, guesses: list[sparse.csr_array]
    ) -> Subproblem:
        size = len(working)
        # A dozen square matrices, and a few copies of these nodes' rows of S for the check.
        need = 8 * size * (12 * size + 6 * len(self.source.groups))
        require_memory(need, f"A penalty as low as {alpha:.3g}, with {size:,} nodes in play,")
        return Subproblem(
            self.source.block(working, working),
            self.source.groups[working],
            alpha,
            self.ridge,
            self.penalise_within,
            [guess[working].tocsc()[:, working].toarray(order="C") for guess in guesses],
        )

    def _idle_excess(
        self, problem: Subproblem | None, working: Indices, alpha: float, tol: float
    ) -> Floats:
        """Return the worst violation in the row of each node outside the working set."""
        size = len(self.source.groups)
        if len(working) == size:
            self.peaks = np.zeros(size)
            return np.full(size, -np.inf)
        used, core = working, np.empty((0, 0))
        if problem is not None:
            # W = D − D K D, with K = Θ − Θ W Θ supported on the nodes that Θ uses.
            kept = np.flatnonzero(problem.theta.any(axis=1))
            theta, fitted = (m[kept].take(kept, axis=1) for m in (problem.theta, problem.fitted))
            used, core = working[kept], theta - theta @ fitted @ theta
        gradient = Gradient(used, core, self.ridge, alpha, alpha * self.penalise_within, tol)
        excess = self.source.excess(gradient, working)
        self.peaks = excess + alpha if self.penalise_within else np.zeros(size)
        return excess


def _worst(excess: Floats, tol: float, margin: float, room: int) -> tuple[Indices, bool]:
    """Return the worst violators and near ones, and whether there was no room for a violator."""
    n_violators = int(np.count_nonzero(excess > tol))
    near = np.flatnonzero(excess > -margin)
    wanted = min(room, n_violators + MIN_GROWTH) if n_violators else 0
    return near[np.argsort(-excess[near], kind="stable")[:wanted]], n_violators > room


def _converge(problem: Subproblem, tol: float, alpha: float) -> list[int]:
    """Take Newton steps until the violation is within `tol`, and return each step's sweeps."""
    sweeps: list[int] = []
    best, best_at = problem.violation, 0
    while not problem.violation <= tol:
        stalled = len(sweeps) >= min(best_at + PATIENCE, MAX_ITERATIONS)
        if stalled or not problem.step(tol):
            raise ConvergenceError(
                f"STRINGS could not bring the optimality violation below {best:.2g} at"
                f" alpha={alpha:.3g}; raise tol or alpha, or standardise the columns."
            )
        sweeps.append(problem.n_sweeps)
        if problem.violation < best:
            best, best_at = problem.violation, len(sweeps)
    return sweeps


def _embedded(problem: Subproblem, working: Indices, size: int) -> sparse.csr_array:
    rows, columns = np.divmod(problem.support, len(working))
    values = problem.theta.flat[problem.support]
    return sparse.csr_array((values, (working[rows], working[columns])), shape=(size, size))
