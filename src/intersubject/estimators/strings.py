"""STRINGS as scikit-learn estimators."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from intersubject.arrays import Flags, Floats, Indices
from intersubject.errors import InputError, check_choice
from intersubject.estimators.samples import MIN_ROWS, centred, checked_tables, column_labels
from intersubject.estimators.solve import checked_penalties
from intersubject.memory import require_memory
from intersubject.moments.kendall import kendall_matrix, nearest_semidefinite
from intersubject.moments.sources import (
    Covariance,
    DataCovariance,
    MatrixCovariance,
    covariance_of,
)
from intersubject.parallel import parallel_map
from intersubject.solver.losses import equation_loss, likelihood_loss
from intersubject.solver.path import solve, solve_path

LOSSES = {"likelihood": likelihood_loss, "paper": equation_loss}
COVARIANCES = ("pearson", "kendall")


class _StringsBase(BaseEstimator):
    covariance: str
    standardize: bool
    tol: float

    def score(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> float:
        """Return logdet(I + D Θ) − tr(Θ S) for new rows. The empty graph scores zero.

        Higher is better. A badly overfitted Θ can score −∞.
        """
        check_is_fitted(self)
        tables, _ = self._checked(X, Y, *others, allow_constant=True)
        widths, fitted = [table.shape[1] for table in tables], np.bincount(self.groups_).tolist()
        if widths != fitted:
            raise InputError(f"The tables have {widths} columns, but {fitted} were fitted.")
        for new, old in zip(map(column_labels, (X, Y, *others)), self._column_labels, strict=True):
            if new and old and new != old:
                raise InputError("The column names differ from those fitted; give the same order.")
        return -likelihood_loss(self.theta_, _source(tables, self.covariance, self.standardize))

    def _checked(
        self, *tables: ArrayLike, allow_constant: bool = False
    ) -> tuple[list[Floats], Flags]:
        check_choice("covariance", self.covariance, COVARIANCES)
        names = ["X", "Y", *(f"table {number + 1}" for number in range(2, len(tables)))]
        return checked_tables(tables, names, allow_constant=allow_constant)

    def _fit(self, source: Covariance, alpha: float, *tables: ArrayLike) -> Self:
        solution = solve(source, alpha, tol=self.tol)
        self.groups_ = source.groups
        self.n_features_in_ = width = int(np.count_nonzero(source.groups == 0))
        self.theta_ = solution.theta
        self.cross_precision_ = solution.theta[:width, width:]
        self.kkt_violation_ = solution.kkt_violation
        self.n_iter_ = solution.n_iterations
        self._column_labels = [column_labels(table) for table in tables]
        return self


class Strings(_StringsBase):
    """Sparse links between subjects, however densely each subject's own regions are linked.

    Args:
        alpha: The penalty. Larger values give fewer edges.
        covariance: `"pearson"`, or `"kendall"` for a correlation from ranks.
        standardize: Scale each column to unit variance. Columns are always centred.
        tol: The largest violation of the optimality conditions to accept.

    Attributes:
        cross_precision_: The sparse cross block of the precision matrix: the columns of X by those
            of Y (and of any further tables). Its sign is opposite to the partial correlation's.
        theta_: The whole sparse estimate Θ.
        groups_: For each column of Θ, the number of the table that it came from.
        kkt_violation_: The largest violation of the optimality conditions, over all entries.
        n_iter_: Newton steps taken.
    """

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        covariance: str = "pearson",
        standardize: bool = True,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.covariance = covariance
        self.standardize = standardize
        self.tol = tol

    def fit(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> Self:
        """Fit two or more subjects, each a table of time points × regions, of any widths.

        A row that is all NaN in one table is censored, and is left out of all.
        """
        alpha = checked_penalties([self.alpha], self.tol)[0]
        tables, _ = self._checked(X, Y, *others)
        return self._fit(_source(tables, self.covariance, self.standardize), alpha, X, Y, *others)


class StringsCV(_StringsBase):
    """`Strings` with the penalty chosen by cross-validation. It has the same attributes.

    Args:
        alphas: The penalties to try, or how many. They then fall geometrically from the one that
            leaves no edge to well within the sampling noise.
        cv: The number of folds, which are contiguous because neighbouring time points are alike.
            Or a scikit-learn splitter, or a list of (training rows, held-out rows).
        loss: `"likelihood"` for tr(Θ S) − logdet(I + D Θ) on the held-out rows, or `"paper"` for
            ‖S Θ D + S − D‖_F.
        covariance: As in `Strings`.
        standardize: As in `Strings`. Training and held-out rows are each scaled by themselves.
        tol: As in `Strings`, for the last fit. Folds are solved to 1e-4, or to `tol` if larger.

    Attributes:
        alpha_: The penalty with the least mean loss.
        alphas_: The penalties tried, in decreasing order.
        cv_losses_: The held-out losses, penalties × folds. A likelihood loss can be +∞.
    """

    def __init__(
        self,
        alphas: int | ArrayLike = 30,
        *,
        cv: Any = 5,
        loss: str = "likelihood",
        covariance: str = "pearson",
        standardize: bool = True,
        tol: float = 1e-6,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.loss = loss
        self.covariance = covariance
        self.standardize = standardize
        self.tol = tol

    def fit(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> Self:
        """Choose the penalty, then fit all rows with it. The tables are as in `Strings.fit`."""
        check_choice("loss", self.loss, list(LOSSES))
        tables, kept = self._checked(X, Y, *others)
        folds = _folds(self.cv, kept)
        source = _source(tables, self.covariance, self.standardize)
        grid: Any = self.alphas
        if isinstance(grid, Integral):
            grid = _grid(source, len(tables[0]), max(int(grid), 0))
        alphas = np.sort(checked_penalties(grid, self.tol))[::-1]
        settings = self.covariance, self.standardize, max(self.tol, 1e-4), LOSSES[self.loss]
        losses = np.column_stack(parallel_map(_fold_losses, folds, tables, alphas, *settings))
        if np.isinf(losses.mean(axis=1)).all():
            raise InputError("Every penalty overfits, with an infinite loss; try larger alphas.")
        self.alphas_, self.cv_losses_ = alphas, losses
        self.alpha_ = float(alphas[losses.mean(axis=1).argmin()])
        return self._fit(source, self.alpha_, X, Y, *others)


def _source(tables: list[Floats], covariance: str, standardize: bool) -> Covariance:
    if covariance == "pearson":
        return covariance_of([centred(table, standardize) for table in tables])
    groups = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    require_memory(6 * 8 * len(groups) ** 2, f"Kendall's τ of {len(groups):,} columns")
    return MatrixCovariance(nearest_semidefinite(kendall_matrix(np.hstack(tables))), groups)


def _grid(source: Covariance, n: int, count: int) -> Floats:
    size = len(source.groups)
    some = np.arange(0, size, size // 200 + 1)
    noise = float(source.block(some, some).diagonal().mean()) * np.sqrt(np.log(size) / n)
    # Among voxels, a penalty well within the noise would make nearly every column active.
    lowest = noise * (1.7 if isinstance(source, DataCovariance) else 0.5)
    highest = source.alpha_max or noise
    return np.geomspace(highest, min(lowest, 0.9 * highest), count)


def _folds(cv: Any, kept: Flags) -> list[tuple[Indices, Indices]]:
    """Split the rows as the caller numbered them, then renumber without the censored ones."""
    try:
        if isinstance(cv, Integral):
            folds = list(check_cv(cv).split(np.flatnonzero(kept)))
        else:
            place = np.cumsum(kept) - 1
            splits = check_cv(cv).split(kept)
            folds = [(place[a][kept[a]], place[b][kept[b]]) for a, b in splits]
    except (ValueError, IndexError) as error:
        raise InputError(f"cv cannot split {kept.sum()} rows: {error}") from None
    if min((len(part) for fold in folds for part in fold), default=0) < MIN_ROWS:
        raise InputError(f"Each fold needs at least {MIN_ROWS} rows; use fewer folds.")
    return folds


def _fold_losses(
    fold: tuple[Indices, Indices],
    tables: list[Floats],
    alphas: Floats,
    covariance: str,
    standardize: bool,
    tol: float,
    loss: Callable[..., float],
) -> list[float]:
    training, held_out = (
        _source([table[rows] for table in tables], covariance, standardize) for rows in fold
    )
    return [loss(fit.theta, held_out) for fit in solve_path(training, alphas, tol=tol)]
