"""Other estimators of the links between two subjects, behind one function."""

from numpy.typing import ArrayLike

from intersubject.arrays import Floats
from intersubject.errors import InputError
from intersubject.estimators.samples import centred, checked_tables
from intersubject.estimators.solve import checked_penalties
from intersubject.inference.rivals.methods import PENALISED, UNPENALISED
from intersubject.solver.search import noise_level
from intersubject.thresholds.solver import RIVAL_PENALTY

# These methods hold dense d × d arrays, and most take d³ steps many times over.
MAX_REGIONS = 4000


def cross_block(
    X: ArrayLike, Y: ArrayLike, method: str = "strings", alpha: float | None = None
) -> Floats:
    """Estimate the links between two subjects' regions by STRINGS or one of its rivals.

    Columns are z-scored, and rows that are all NaN in either subject are left out. These are
    estimates without tests; for p-values use `infer_edges`.

    Args:
        X: The first subject, (n_rows, p).
        Y: The second subject, with the same time points, (n_rows, q).
        method: `"strings"`, `"graphical-lasso"`, `"neighbourhood"`, `"clime"`, `"pggm"`,
            `"cross-likelihood"`, `"ledoit-wolf"` or `"correlation"`.
        alpha: The penalty; by default 2 √(log d / n). The last two methods take none.

    Returns:
        An array of shape (p, q). It estimates the cross block of the precision matrix, where a
        positive link is a negative entry; `"correlation"` alone returns correlations.

    Examples:
        >>> import intersubject as isa
        >>> design = isa.simulate.design_2017(d=20, s=3, seed=0)
        >>> X, Y = design.sample(500, seed=0)
        >>> block = isa.cross_block(X, Y, method="graphical-lasso", alpha=0.25)
        >>> block.shape, int((block != 0).sum())
        ((10, 10), 3)

    References:
        STRINGS: Ma, Lu and Liu (2021), Journal of the American Statistical Association 116(534).
        Graphical lasso: Friedman, Hastie and Tibshirani (2008), Biostatistics 9(3).
        Neighbourhood selection: Meinshausen and Bühlmann (2006), Annals of Statistics 34(3).
        CLIME: Cai, Liu and Luo (2011), Journal of the American Statistical Association 106(494).
        pGGM: Yuan and Zhang (2014), IEEE Transactions on Information Theory 60(3).
        Ledoit and Wolf (2004), Journal of Multivariate Analysis 88(2).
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
    return next(PENALISED[method](x, y, [alpha or RIVAL_PENALTY * noise_level(d, len(x))]))
