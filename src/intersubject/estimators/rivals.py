"""Other estimators of the links between two subjects, behind one function."""

from numpy.typing import ArrayLike

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.estimators.samples import centred, checked_tables
from intersubject.estimators.solve import checked_penalties
from intersubject.inference.chord.fit import noise_level
from intersubject.inference.rivals.methods import PENALISED, UNPENALISED

# These methods hold dense d × d arrays, and most take d³ steps many times over.
MAX_REGIONS = 4000


def cross_block(
    X: ArrayLike, Y: ArrayLike, method: str = "strings", alpha: float | None = None
) -> Floats:
    """Estimate the links between two subjects' regions by STRINGS or one of its rivals.

    Columns are z-scored, and rows that are all NaN in either subject are left out. These are
    estimates without tests; for p-values use `infer_edges`.

    Args:
        X: The first subject, time × region.
        Y: The second subject, with the same time points.
        method: `"strings"`, `"graphical-lasso"`, `"neighbourhood"`, `"clime"`, `"pggm"`,
            `"cross-likelihood"`, `"ledoit-wolf"` or `"correlation"`.
        alpha: The penalty; by default 2 √(log d / n). The last two methods take none.

    Returns:
        An array with a row for each region of X and a column for each of Y. It estimates the cross
        block of the precision matrix, where a positive link is a negative entry; `"correlation"`
        alone returns correlations.
    """
    methods = [*PENALISED, *UNPENALISED]
    if method not in methods:
        raise InputError(f"method must be one of {', '.join(methods)}, not {method!r}.")
    if alpha is not None:
        if method in UNPENALISED:
            raise InputError(f"{method} has no penalty: leave alpha out.")
        [alpha] = checked_penalties([alpha], tol=1.0)

    tables, _ = checked_tables([X, Y], ["X", "Y"])
    d = sum(table.shape[1] for table in tables)
    if d > MAX_REGIONS:
        raise InputError(f"cross_block takes up to {MAX_REGIONS} regions, not {d}: use Strings.")
    x, y = (centred(table, standardize=True) for table in tables)
    if method in UNPENALISED:
        return UNPENALISED[method](x, y)
    return next(PENALISED[method](x, y, [alpha or 2 * noise_level(d, len(x))]))
