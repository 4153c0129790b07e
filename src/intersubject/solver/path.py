"""Solve STRINGS at one penalty or along a path."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from intersubject.arrays import Indices
from intersubject.covariance.sources import Covariance
from intersubject.errors import ConvergenceError
from intersubject.solver.kernels import sweep


@dataclass(frozen=True)
class Solution:
    """The STRINGS estimate at one penalty."""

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
    """Minimise tr(Θ S) − logdet(I + (D + ridge I) Θ) + alpha ‖Θ‖₁."""
    s = source.matrix
    within = source.groups[:, None] == source.groups
    d = s * within + ridge * np.eye(len(s))
    penalty = alpha * (~within | penalise_within)
    e, v = linalg.eigh(d)
    root = v * np.sqrt(np.maximum(e, 0))
    theta = np.zeros_like(s) if start is None else start.theta.toarray()

    def evaluate(t):  # type: ignore[no-untyped-def]
        try:
            c = linalg.cholesky(np.eye(len(s)) + root.T @ t @ root, lower=True)
        except linalg.LinAlgError:
            return np.inf, None
        return (t * s + penalty * abs(t)).sum() - 2 * np.log(c.diagonal()).sum(), c

    value, c = evaluate(theta)
    sweeps = 0
    for iteration in range(300):
        half = linalg.solve_triangular(c, root.T, lower=True)
        w = np.ascontiguousarray(half.T @ half)
        g = s - w
        excess = np.where(theta != 0, abs(g + penalty * np.sign(theta)), abs(g) - penalty)
        worst = max(float(excess.max()), 0.0)
        if worst <= tol:
            nodes = np.flatnonzero(((theta != 0) & ~within).any(axis=1))
            return Solution(sparse.csr_array(theta), alpha, worst, nodes, iteration, sweeps)
        r, k = np.nonzero(np.triu((theta != 0) | (excess > 0.3 * worst)))
        values, u, gradient, weights = theta[r, k], np.zeros_like(s), g[r, k], penalty[r, k]
        r, k = r.copy(), k.copy()
        for _ in range(500):
            sweeps += 1
            if sweep(w, u, r, k, gradient, weights, values) < 0.03 * worst:
                break
        target = np.zeros_like(s)
        target[r, k] = target[k, r] = values
        for step in 0.5 ** np.arange(40):
            trial = (1 - step) * theta + step * target
            new, c = evaluate(trial)
            if new < value + 1e-11:
                break
        theta, value = trial, new
    raise ConvergenceError(f"STRINGS stopped at a violation of {worst:.2g}; raise alpha or tol.")


def solve_path(
    source: Covariance,
    alphas: Iterable[float],
    *,
    tol: float = 1e-6,
    ridge: float = 0.0,
    penalise_within: bool = True,
) -> Iterator[Solution]:
    """Yield the solution at each penalty in turn, each started from the last."""
    last = None
    for alpha in alphas:
        last = solve(
            source, alpha, tol=tol, start=last, ridge=ridge, penalise_within=penalise_within
        )
        yield last
