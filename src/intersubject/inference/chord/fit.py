"""The first estimate Θ̂: by the paper's validation, or refitted on the regions it selects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import lapack

from intersubject.arrays import Floats, Indices
from intersubject.inference.chord.debias import block_diagonal, equation_residual
from intersubject.moments.sources import MatrixCovariance
from intersubject.solver.path import Solution, solve, solve_path
from intersubject.solver.search import noise_level
from intersubject.thresholds import solver as thresholds

Fit = TypeVar("Fit")


def paper_penalties(d: int, n: int) -> Floats:
    """Return C √(log d / n) for the paper's 50 values of C in [0, 5], downwards and without 0."""
    return np.linspace(*thresholds.PAPER_GRID)[:-1] * noise_level(d, n)


def fit_at(covariance: Floats, width: int, n: int, alpha: float) -> Solution:
    """Return STRINGS at `alpha`, for `n` rows whose first `width` columns are one subject's."""
    ridge = _paper_ridge(covariance, width, n)
    return solve(_source(covariance, width), alpha, tol=thresholds.FOLD_TOLERANCE, ridge=ridge)


def paper_path(covariance: Floats, width: int, n: int) -> Iterator[Solution]:
    """Yield STRINGS at each of the paper's penalties."""
    alphas, ridge = paper_penalties(len(covariance), n), _paper_ridge(covariance, width, n)
    return solve_path(
        _source(covariance, width), alphas, tol=thresholds.FOLD_TOLERANCE, ridge=ridge
    )


def fit_validated(covariance: Floats, width: int, n: int, validation: Floats) -> Solution:
    """Return the STRINGS estimate of least ‖S Θ̂ D + S − D‖_F, with S the `validation` matrix."""
    return least_loss(
        paper_path(covariance, width, n),
        lambda each: np.linalg.norm(equation_residual(each.theta.toarray(), validation, width)),
    )


def least_loss(path: Iterable[Fit], loss: Callable[[Fit], Any]) -> Fit:
    """Return the fit of least `loss`, which is positive, and leave the path once well past it."""
    least = np.inf
    for candidate in path:
        value = loss(candidate)
        if value < least:
            least, best = value, candidate
        elif value > thresholds.VALIDATION_RISE * least:
            break
    return best


def select_nodes(covariance: Floats, width: int, n: int, alpha: float) -> tuple[Indices, float]:
    """Follow the path down to `alpha`; return the last regions fit for a refit, and their λ."""
    source = _source(covariance, width)
    top = max(source.alpha_max, alpha)
    alphas = np.geomspace(
        top, alpha, 1 + int(np.ceil(thresholds.SELECTION_STEPS * np.log(top / alpha)))
    )
    nodes: Indices = np.arange(0)
    reached = top
    for solution in solve_path(source, alphas[1:], tol=thresholds.FOLD_TOLERANCE):
        if len(solution.nodes) > thresholds.MOST_REFITTED * n:
            break
        nodes, reached = solution.nodes, solution.alpha
    if len(nodes):
        # Pivoted Cholesky leaves out any region that the others determine.
        _, order, rank, _ = lapack.dpstrf(covariance[np.ix_(nodes, nodes)], tol=thresholds.SINGULAR)
        nodes = np.sort(nodes[order[:rank] - 1])
    return nodes, float(reached)


def refit_theta(covariance: Floats, width: int, nodes: Indices) -> Floats:
    """Return the unpenalised estimate among `nodes`, which is S⁻¹ − D⁻¹ there and 0 elsewhere."""
    among = np.ix_(nodes, nodes)
    within = block_diagonal(covariance, width)
    theta = np.zeros_like(covariance)
    theta[among] = np.linalg.inv(covariance[among]) - np.linalg.inv(within[among])
    return theta


def _source(covariance: Floats, width: int) -> MatrixCovariance:
    return MatrixCovariance(covariance, np.arange(len(covariance)) >= width)


def _paper_ridge(covariance: Floats, width: int, n: int) -> float:
    singular = np.linalg.eigvalsh(block_diagonal(covariance, width))[0] < thresholds.SINGULAR
    return noise_level(len(covariance), n) if singular else 0.0
