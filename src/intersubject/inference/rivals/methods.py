"""Each estimator behind one signature: scaled rows and penalties in, cross blocks out."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.inference.chord.rows import inverse_rows
from intersubject.inference.rivals.likelihood import precision_path
from intersubject.moments.sources import covariance_of
from intersubject.solver.path import solve_path
from intersubject.thresholds.solver import RIVAL_TOLERANCE, SINGULAR

Path = Callable[[Floats, Floats, Iterable[float]], Iterator[Floats]]


def correlation(x: Floats, y: Floats) -> Floats:
    """Return the plain correlations."""
    return x.T @ y / len(x)


def ledoit_wolf(x: Floats, y: Floats) -> Floats:
    """Return the cross block of the inverse of the Ledoit–Wolf covariance."""
    from sklearn.covariance import LedoitWolf

    precision = LedoitWolf(assume_centered=True).fit(np.hstack([x, y])).precision_
    return _cross(precision, x)


def strings(
    x: Floats, y: Floats, alphas: Iterable[float], *, penalise_within: bool = True
) -> Iterator[Floats]:
    """Yield the STRINGS estimates."""
    source = covariance_of([x, y])
    for solution in solve_path(
        source, alphas, tol=RIVAL_TOLERANCE, penalise_within=penalise_within
    ):
        yield _cross(solution.theta.toarray(), x)


def neighbourhood(x: Floats, y: Floats, alphas: Iterable[float]) -> Iterator[Floats]:
    """Regress each region on all others by the lasso; average an edge's two estimates.

    With slopes β_j and residual variance σ_j², row j of the precision is −β_j / σ_j² (Meinshausen
    and Bühlmann, Annals of Statistics 34, 2006).
    """
    from sklearn.linear_model import lasso_path

    rows, alphas = np.hstack([x, y]), list(alphas)
    (n, d), gram = rows.shape, rows.T @ rows
    falling = np.argsort(alphas)[::-1]
    precisions = np.zeros((len(alphas), d, d))
    for j in range(d):
        others = np.arange(d) != j
        design, target = rows[:, others], rows[:, j]
        _, slopes, _ = lasso_path(
            design,
            target,
            alphas=np.take(alphas, falling),
            precompute=gram[np.ix_(others, others)],
            Xy=gram[others, j],
            tol=RIVAL_TOLERANCE,
            max_iter=100_000,
        )
        unexplained = (gram[j, j] - gram[j, others] @ slopes) / n
        precisions[falling[:, None], j, np.flatnonzero(others)] = (-slopes / unexplained).T
    for precision in precisions:
        yield _cross(precision + precision.T, x) / 2


def clime(x: Floats, y: Floats, alphas: Iterable[float]) -> Iterator[Floats]:
    """Find each row of least ℓ₁ norm; keep the smaller of an edge's two estimates.

    The rows meet ‖Ω S − I‖_max ≤ λ (Cai, Liu and Luo, JASA 106, 2011).
    """
    covariance = _covariance(x, y)
    for alpha in alphas:
        rows = inverse_rows(covariance, np.arange(len(covariance)), alpha, "l1").matrix
        yield _cross(np.where(np.abs(rows) <= np.abs(rows.T), rows, rows.T), x)


def graphical_lasso(x: Floats, y: Floats, alphas: Iterable[float]) -> Iterator[Floats]:
    """Penalise the whole precision but for its diagonal.

    It minimises tr(Ω S) − logdet Ω + λ Σ_{j≠k} |ω_jk| (Friedman, Hastie and Tibshirani,
    Biostatistics 9, 2008).
    """
    covariance = _covariance(x, y)
    for precision in precision_path(covariance, ~np.eye(len(covariance), dtype=bool), alphas):
        yield _cross(precision, x)


def pggm(x: Floats, y: Floats, alphas: Iterable[float]) -> Iterator[Floats]:
    """Leave the first subject's block free too, which fits the second's law given the first.

    This is the partial Gaussian graphical model of Yuan and Zhang (IEEE Transactions on Information
    Theory 60, 2014), with one penalty for both other blocks.
    """
    _require_invertible(x)
    covariance, width = _covariance(x, y), x.shape[1]
    penalised = ~np.eye(len(covariance), dtype=bool)
    penalised[:width, :width] = False
    for precision in precision_path(covariance, penalised, alphas):
        yield _cross(precision, x)


def cross_likelihood(x: Floats, y: Floats, alphas: Iterable[float]) -> Iterator[Floats]:
    """Penalise the cross block alone. That is STRINGS with the within blocks of Θ left free."""
    _require_invertible(x)
    _require_invertible(y)
    return strings(x, y, alphas, penalise_within=False)


def _require_invertible(rows: Floats) -> None:
    if np.linalg.eigvalsh(rows.T @ rows / len(rows))[0] < SINGULAR:
        raise InputError(
            "This method inverts a subject's own covariance, which is singular here: give more "
            "rows than regions and no copied regions, or choose another method."
        )


def _covariance(x: Floats, y: Floats) -> Floats:
    rows = np.hstack([x, y])
    return rows.T @ rows / len(rows)


def _cross(matrix: Floats, x: Floats) -> Floats:
    return matrix[: x.shape[1], x.shape[1] :].copy()


UNPENALISED: dict[str, Callable[[Floats, Floats], Floats]] = {
    "correlation": correlation,
    "ledoit-wolf": ledoit_wolf,
}
PENALISED: dict[str, Path] = {
    "strings": strings,
    "graphical-lasso": graphical_lasso,
    "pggm": pggm,
    "cross-likelihood": cross_likelihood,
    "neighbourhood": neighbourhood,
    "clime": clime,
}
