"""STRINGS beyond two Gaussian subjects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.estimators.samples import centred, checked_tables, column_labels
from intersubject.estimators.solve import checked_penalties
from intersubject.memory import require_memory
from intersubject.moments.kendall import kendall_matrix, nearest_semidefinite
from intersubject.solver.path import in_units
from intersubject.solver.shared import SharedSolution, solve_shared
from intersubject.thresholds.solver import TOLERANCE


def kendall_correlation(data: ArrayLike, *, project: bool = True) -> Floats:
    """Estimate correlations from ranks, as sin(π/2 · τ) with Kendall's τ_b.

    If the columns are increasing transforms of Gaussian variables, this estimates the correlations
    of those variables, whatever the transforms.

    Args:
        data: A table of shape (n_rows, d). Rows that are all NaN are left out.
        project: Set negative eigenvalues to zero and restore the unit diagonal. The raw matrix is
            often indefinite, and `strings` would refuse it.

    Returns:
        The correlations, (d, d).

    Examples:
        >>> import intersubject as isa
        >>> isa.kendall_correlation([[1, 1], [2, 100], [3, 10], [4, 1000]]).round(3).tolist()
        [[1.0, 0.866], [0.866, 1.0]]

    References:
        Liu, Han, Yuan, Lafferty and Wasserman (2012). High-dimensional semiparametric Gaussian
        copula graphical models. Annals of Statistics 40(4), 2293–2326.
    """
    matrix = kendall_matrix(checked_tables([data], ["data"])[0][0])
    return nearest_semidefinite(matrix) if project else matrix


def strings_shared(
    subjects: Sequence[ArrayLike], alpha: float, tol: float = TOLERANCE, *, standardize: bool = True
) -> SharedSolution:
    """Fit STRINGS to several subjects, with one symmetric cross block for every pair of them.

    Each subject keeps a within block of their own. Time and memory are linear in the subjects.

    Args:
        subjects: Two or more tables of shape (n_rows, p), with the same regions. DataFrames
            are matched by column name. A row that is all NaN in one subject is left out of all.
        alpha: The penalty on each entry of the whole Θ, as in `strings`.
        tol: The largest violation of the optimality conditions to accept.
        standardize: Scale each column to unit variance. Columns are always centred.

    Returns:
        The solution, with the shared (p, p) block in `cross_precision`.

    Examples:
        >>> import intersubject as isa
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> subjects = rng.standard_normal((4, 300, 5))
        >>> subjects[:, :, 0] += rng.standard_normal(300)  # The first region follows a stimulus.
        >>> shared = isa.strings_shared(subjects, alpha=0.2)
        >>> np.argwhere(shared.cross_precision.toarray()).tolist()
        [[0, 0]]

    References:
        Ma, Lu and Liu (2021). Inter-subject analysis: a partial Gaussian graphical model approach.
        Journal of the American Statistical Association 116(534), 746–755. arXiv:1709.07036.
    """
    alpha = float(checked_penalties([alpha], tol)[0])
    if len(subjects) < 2:
        raise InputError(f"There are {len(subjects)} subjects; give two or more.")
    names = [f"subjects[{number}]" for number in range(len(subjects))]
    tables, _ = checked_tables(subjects, names)
    regions = column_labels(subjects[0])
    total, width = np.zeros(tables[0].shape), tables[0].shape[1]
    need = 8 * (len(tables) + 6) * width**2
    require_memory(need, f"A shared block for {len(tables)} subjects of {width:,} regions")
    within = np.empty((len(tables), width, width))
    for subject, table, name, own in zip(subjects, tables, names, within, strict=True):
        labels = column_labels(subject)
        reordered = regions and labels and labels != regions
        if table.shape != total.shape or (reordered and set(labels) != set(regions)):
            raise InputError(f"{name} and subjects[0] have different regions; keep those shared.")
        if reordered:
            table = table[:, [labels.index(region) for region in regions]]
        table = centred(table, standardize)
        own[:] = table.T @ table / len(table)
        total += table
    cross = (total.T @ total / len(total) - within.sum(axis=0)) / (len(tables) * (len(tables) - 1))
    return solve_shared(within, cross, alpha, in_units(tol, alpha))
