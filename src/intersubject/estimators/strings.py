"""STRINGS as scikit-learn estimators."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from intersubject.arrays import Flags, Floats
from intersubject.errors import InputError, check_choice
from intersubject.estimators.samples import (
    COVARIANCES,
    checked_folds,
    checked_tables,
    column_labels,
    covariance_of_rows,
)
from intersubject.estimators.solve import checked_penalties
from intersubject.moments.sources import Covariance
from intersubject.solver.losses import likelihood_loss
from intersubject.solver.path import solve
from intersubject.solver.search import LOSSES, Search, penalty_grid
from intersubject.thresholds.solver import FOLD_TOLERANCE, TOLERANCE


class _StringsBase(BaseEstimator):
    covariance: str
    standardize: bool
    tol: float

    def score(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> float:
        """Return logdet(I + D Θ) − tr(Θ S) for new rows. The empty graph scores zero.

        The tables are (n_rows, n_regions), with the columns that were fitted. Higher is better. A
        badly overfitted Θ can score −∞.
        """
        check_is_fitted(self)
        tables, _ = self._checked(X, Y, *others, allow_constant=True)
        widths, fitted = [table.shape[1] for table in tables], np.bincount(self.groups_).tolist()
        if widths != fitted:
            raise InputError(f"The tables have {widths} columns, but {fitted} were fitted.")
        for new, old in zip(map(column_labels, (X, Y, *others)), self._column_labels, strict=True):
            if new and old and new != old:
                raise InputError("The column names differ from those fitted; give the same order.")
        held_out = covariance_of_rows(tables, self.covariance, self.standardize)
        return -likelihood_loss(self.theta_, held_out)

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

    With S the covariance of all columns and D its block diagonal, one block a subject, the estimate
    minimises `tr(Θ S) − logdet(I + D Θ) + alpha ‖Θ‖₁`. It is shrunk towards zero and has no
    p-values; for those use `infer_edges`.

    Args:
        alpha: The penalty. Larger values give fewer edges.
        covariance: `"pearson"`, or `"kendall"` for a correlation from ranks.
        standardize: Scale each column to unit variance. Columns are always centred.
        tol: The largest violation of the optimality conditions to accept.

    Attributes:
        cross_precision_: The sparse cross block of the precision matrix, (p, q) for p columns in X
            and q in Y and any further tables. Its sign is opposite to the partial correlation's.
        theta_: The whole sparse estimate Θ, (p + q, p + q).
        groups_: For each column of Θ, the number of the table that it came from, (p + q,).
        kkt_violation_: The largest violation of the optimality conditions, over all entries.
        n_iter_: Newton steps taken.

    Examples:
        >>> import intersubject as isa
        >>> design = isa.simulate.design_2017(d=20, s=3, seed=0)
        >>> X, Y = design.sample(500, seed=0)
        >>> fit = isa.Strings(alpha=0.25).fit(X, Y)
        >>> fit.cross_precision_.shape, fit.cross_precision_.nnz
        ((10, 10), 3)

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.
    """

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        covariance: str = "pearson",
        standardize: bool = True,
        tol: float = TOLERANCE,
    ) -> None:
        self.alpha = alpha
        self.covariance = covariance
        self.standardize = standardize
        self.tol = tol

    def fit(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> Self:
        """Fit two or more subjects, each a table of shape (n_rows, n_regions), of any widths.

        A row that is all NaN in one table is censored, and is left out of all.
        """
        alpha = checked_penalties([self.alpha], self.tol)[0]
        tables, _ = self._checked(X, Y, *others)
        source = covariance_of_rows(tables, self.covariance, self.standardize)
        return self._fit(source, alpha, X, Y, *others)


class StringsCV(_StringsBase):
    """`Strings` with the penalty chosen by cross-validation. It has the same attributes.

    Args:
        alphas: A list of penalties, all of which are tried, or their number. They then fall
            geometrically from the one that leaves no edge to well within the sampling noise, and
            the search stops once it is clearly past the least loss.
        cv: The number of folds, which are contiguous because neighbouring time points are alike.
            Or a scikit-learn splitter, or a list of (training rows, held-out rows).
        loss: `"refit"` chooses for the graph: it is the held-out loss of each graph once refitted
            with no penalty. `"likelihood"`, tr(Θ S) − logdet(I + D Θ) on the held-out rows, and
            `"paper"`, ‖S Θ D + S − D‖_F, choose for prediction, and keep many false edges.
        covariance: As in `Strings`.
        standardize: As in `Strings`. Training and held-out rows are each scaled by themselves.
        tol: As in `Strings`, for the last fit. Folds are solved to 1e-4, or to `tol` if larger.

    Attributes:
        alpha_: The penalty with the least mean loss.
        alphas_: The penalties tried, in decreasing order, (n_tried,).
        cv_losses_: The held-out losses, (n_tried, n_folds). A `"likelihood"` loss can be +∞.

    Examples:
        >>> import intersubject as isa
        >>> design = isa.simulate.design_2017(d=20, s=3, seed=0)
        >>> X, Y = design.sample(500, seed=0)
        >>> fit = isa.StringsCV().fit(X, Y)
        >>> bool(fit.cross_precision_[design.cross_precision.nonzero()].all())
        True

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.

        Meinshausen (2007). Relaxed Lasso. Computational Statistics & Data Analysis 52(1), 374–393.
    """

    def __init__(
        self,
        alphas: int | ArrayLike = 30,
        *,
        cv: Any = 5,
        loss: str = "refit",
        covariance: str = "pearson",
        standardize: bool = True,
        tol: float = TOLERANCE,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.loss = loss
        self.covariance = covariance
        self.standardize = standardize
        self.tol = tol

    def fit(self, X: ArrayLike, Y: ArrayLike, *others: ArrayLike) -> Self:
        """Choose the penalty, then fit all rows with it. The tables are as in `Strings.fit`."""
        check_choice("loss", self.loss, LOSSES)
        tables, kept = self._checked(X, Y, *others)
        folds = checked_folds(self.cv, kept)
        covariance = partial(covariance_of_rows, tables, self.covariance, self.standardize)
        source = covariance()
        grid: Any = self.alphas
        if counted := isinstance(grid, Integral):
            grid = penalty_grid(source, len(tables[0]), max(int(grid), 0))
        alphas = np.sort(checked_penalties(grid, self.tol))[::-1]
        tol = max(self.tol, FOLD_TOLERANCE)
        losses = Search(covariance, alphas, self.loss, tol, exhaustive=not counted).losses(folds)
        if np.isinf(losses.mean(axis=1)).all():
            raise InputError("Every penalty overfits, with an infinite loss; try larger alphas.")
        self.alphas_, self.cv_losses_ = alphas[: len(losses)], losses
        self.alpha_ = float(alphas[losses.mean(axis=1).argmin()])
        return self._fit(source, self.alpha_, X, Y, *others)
