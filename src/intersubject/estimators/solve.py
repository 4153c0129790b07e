"""Solve STRINGS for a covariance matrix."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.moments.sources import MatrixCovariance
from intersubject.parallel import blas_threads_for
from intersubject.solver.path import Solution, solve_path
from intersubject.thresholds.solver import ROUNDING, TOLERANCE


def strings(
    covariance: ArrayLike,
    groups: ArrayLike,
    alpha: float,
    tol: float = TOLERANCE,
    *,
    ridge: float = 0.0,
    penalise_within: bool = True,
) -> Solution:
    """Estimate the sparse links between groups of variables from their covariance.

    With S the covariance and D its block diagonal, this minimises
    `tr(Θ S) − logdet(I + D Θ) + alpha ‖Θ‖₁`. The cross blocks of Θ estimate those of the precision
    matrix. The matrix is solved as given: pass correlations to put all variables on one scale.

    Args:
        covariance: A symmetric positive semi-definite matrix, (d, d). It may be singular.
        groups: A label for each column, such as its subject, (d,). Two or more, in any order.
        alpha: The penalty, above zero. At the largest absolute cross covariance no edge is left.
        tol: The largest violation of the optimality conditions to accept, in the units of S.
        ridge: Added to the diagonal of D, but not of S.
        penalise_within: If false, only the cross blocks of Θ are penalised.

    Returns:
        The solution, with the sparse (d, d) estimate in `theta` and its `kkt_violation`.

    Raises:
        InputError: The matrix is not a covariance, or a setting is out of range.
        ConvergenceError: `tol` could not be reached.

    Examples:
        >>> import intersubject as isa
        >>> fit = isa.strings([[1, 0.5], [0.5, 1]], groups=["a", "b"], alpha=0.2)
        >>> fit.theta.toarray().round(3).tolist()
        [[0.0, -0.277], [-0.277, 0.0]]

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.
    """
    return strings_path(
        covariance, groups, [alpha], tol, ridge=ridge, penalise_within=penalise_within
    )[0]


def strings_path(
    covariance: ArrayLike,
    groups: ArrayLike,
    alphas: ArrayLike,
    tol: float = TOLERANCE,
    *,
    ridge: float = 0.0,
    penalise_within: bool = True,
) -> list[Solution]:
    """Run `strings` at several penalties, starting each fit from its neighbour's solution.

    The arguments are those of `strings`, with a list of penalties as `alphas`.

    Returns:
        One solution for each of `alphas`, in the order given.

    Examples:
        >>> import intersubject as isa
        >>> path = isa.strings_path([[1, 0.5], [0.5, 1]], ["a", "b"], alphas=[0.6, 0.2])
        >>> [fit.nodes.tolist() for fit in path]
        [[], [0, 1]]

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.
    """
    penalties = checked_penalties(alphas, tol, ridge)
    if ridge and not penalise_within:
        raise InputError("A ridge needs the within blocks penalised; drop one of the two options.")
    matrix = checked_covariance(covariance)
    labels = np.asarray(groups)
    if labels.shape != (len(matrix),):
        raise InputError(
            f"groups has shape {labels.shape}; give one label for each of {len(matrix)} columns."
        )
    source = MatrixCovariance(matrix, labels)
    if not source.groups.any():
        raise InputError("groups has only one label; label the columns of two or more subjects.")
    order = np.argsort(-penalties, kind="stable")
    path = list(
        solve_path(source, penalties[order], tol=tol, ridge=ridge, penalise_within=penalise_within)
    )
    return [path[rank] for rank in np.argsort(order)]


def checked_penalties(alphas: ArrayLike, tol: float, ridge: float = 0.0) -> Floats:
    """Return the penalties as an array, once they and the solver's other settings are in range."""
    penalties = as_numbers(alphas, "alpha")
    if penalties.ndim != 1 or not len(penalties):
        raise InputError("alpha must be one number, and alphas a list of one or more numbers.")
    for name, values in (("alpha", penalties), ("tol", as_numbers([tol], "tol"))):
        wrong = values[~(np.isfinite(values) & (values > 0))]
        if len(wrong):
            raise InputError(f"{name} must be a finite number above zero, not {wrong[0]:g}.")
    if not 0 <= as_numbers(ridge, "ridge") < np.inf:
        raise InputError(f"ridge must be a finite number, zero or more, not {ridge}.")
    return penalties


def checked_covariance(covariance: ArrayLike) -> Floats:
    """Return the matrix in float64, once it is symmetric and positive semi-definite."""
    matrix = as_numbers(covariance, "covariance")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(
            f"covariance has shape {matrix.shape}, but must be square; for time series use Strings."
        )
    if not np.isfinite(matrix).all():
        raise InputError("covariance has NaN or infinite entries; drop constant or empty columns.")
    variances = np.abs(matrix.diagonal())
    deviations = np.sqrt(np.where(variances > 0, variances, variances.max() or 1.0))
    if not np.array_equal(matrix, matrix.T):
        if (np.abs(matrix - matrix.T) > ROUNDING * np.outer(deviations, deviations)).any():
            raise InputError("covariance is not symmetric; pass that of all columns together.")
        matrix = (matrix + matrix.T) / 2
    lifted = matrix.copy()
    # Entries rounded at random move the eigenvalues by about the root of the size.
    lifted.flat[:: len(matrix) + 1] += ROUNDING * np.sqrt(len(matrix)) / 4 * deviations**2
    with blas_threads_for(len(matrix)):
        failed = lapack.dpotrf(lifted.T, lower=True, overwrite_a=True, clean=False)[1]
    if failed:
        raise InputError(
            "covariance is indefinite, so there may be no solution; compute it from complete rows,"
            " or set its negative eigenvalues to zero."
        )
    return matrix


def as_numbers(values: ArrayLike, name: str) -> Floats:
    """Return `values` as a float64 array."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only: {error}.") from None
