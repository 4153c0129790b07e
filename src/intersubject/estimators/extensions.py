"""STRINGS beyond two Gaussian subjects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.estimators.samples import centred, checked_tables, column_labels
from intersubject.estimators.solve import checked_penalties
from intersubject.moments.kendall import kendall_matrix, nearest_semidefinite
from intersubject.solver.path import in_units
from intersubject.solver.shared import SharedSolution, solve_shared


def kendall_correlation(data: ArrayLike, *, project: bool = True) -> Floats:
    """Estimate correlations from ranks, as sin(π/2 · τ) with Kendall's τ_b.

    If the columns are increasing transforms of Gaussian variables, this estimates the correlations
    of those variables, whatever the transforms.

    Args:
        data: Time points × columns. Rows that are all NaN are left out.
        project: Set negative eigenvalues to zero and restore the unit diagonal. The raw matrix is
            often indefinite, and `strings` would refuse it.
    """
    matrix = kendall_matrix(checked_tables([data], ["data"])[0][0])
    return nearest_semidefinite(matrix) if project else matrix


def strings_shared(
    subjects: Sequence[ArrayLike], alpha: float, tol: float = 1e-6, *, standardize: bool = True
) -> SharedSolution:
    """Fit STRINGS to several subjects, with one symmetric cross block for every pair of them.

    Each subject keeps a within block of their own. Time and memory are linear in the subjects.

    Args:
        subjects: Two or more tables of time points × regions, with the same regions. DataFrames
            are matched by column name. A row that is all NaN in one subject is left out of all.
        alpha: The penalty on each entry of the whole Θ, as in `strings`.
        tol: The largest violation of the optimality conditions to accept.
        standardize: Scale each column to unit variance. Columns are always centred.

    Returns:
        The solution, with the shared block in `cross_precision`.
    """
    alpha = float(checked_penalties([alpha], tol)[0])
    if len(subjects) < 2:
        raise InputError(f"There are {len(subjects)} subjects; give two or more.")
    names = [f"subjects[{number}]" for number in range(len(subjects))]
    tables, _ = checked_tables(subjects, names)
    regions = column_labels(subjects[0])
    within, total = [], np.zeros(tables[0].shape)
    for subject, table, name in zip(subjects, tables, names, strict=True):
        labels = column_labels(subject)
        reordered = regions and labels and labels != regions
        if table.shape != total.shape or (reordered and set(labels) != set(regions)):
            raise InputError(f"{name} and subjects[0] have different regions; keep those shared.")
        if reordered:
            table = table[:, [labels.index(region) for region in regions]]
        table = centred(table, standardize)
        within.append(table.T @ table / len(table))
        total += table
    cross = (total.T @ total / len(total) - sum(within)) / (len(tables) * (len(tables) - 1))
    return solve_shared(np.array(within), cross, alpha, in_units(tol, alpha))
