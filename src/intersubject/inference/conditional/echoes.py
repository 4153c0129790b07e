"""What true couplings, and the removal of a common signal, put into the couplings of other pairs.

Both are taken out of the estimates. An estimate is only ever moved towards zero, so allowing for
one thing cannot create another.
"""

import numpy as np
from scipy import linalg

from intersubject.arrays import Floats, Indices
from intersubject.thresholds import group as limits


def without_echoes(
    estimate: Floats, stderr: Floats, slope: Floats, filters: Floats, common: Floats
) -> Floats:
    """Return a matrix of couplings, less what is explained by others.

    Args:
        estimate: The couplings, with NaN where there is none.
        stderr: Their standard errors.
        slope: The change in the partial correlation for a unit of each.
        filters: F, the filters of the null model.
        common: For each pair, the most that a removed common signal can have added to it.
    """
    remainder = np.zeros_like(estimate)
    if np.nanmedian(common / stderr) > limits.NEGLIGIBLE_REMAINDER:
        # Pairs that are too strong to be part of the remainder must not shape it.
        strong = _sources((np.abs(estimate) - limits.USUAL_REMAINDER * common).clip(0) / stderr)
        rest = _own_parts(estimate, slope, filters, *strong)
        rest[strong] = rest[strong[::-1]] = np.nan
        remainder = _common_remainder(rest, stderr, common)
    sources = _sources(_towards_zero(estimate, estimate - remainder) / stderr)
    return _towards_zero(estimate, _own_parts(estimate - remainder, slope, filters, *sources))


def _sources(zscores: Floats) -> tuple[Indices, Indices]:
    """Return the ends of the pairs whose echoes matter."""
    size = np.abs(np.nan_to_num(np.triu(zscores)))
    first, second = np.nonzero(size >= limits.ECHO_SOURCE_Z)
    strongest = np.argsort(-size[first, second], kind="stable")[: limits.MOST_ECHO_SOURCES]
    return first[strongest], second[strongest]


def _towards_zero(estimate: Floats, corrected: Floats) -> Floats:
    return np.clip(corrected, np.minimum(estimate, 0), np.maximum(estimate, 0))


def _own_parts(estimate: Floats, slope: Floats, filters: Floats, j: Indices, k: Indices) -> Floats:
    """Return each coupling, less the echoes of the other pairs (j, k).

    By Woodbury's identity, coupling two signals changes the precision by FᵀEF, where E is zero
    outside those two regions. So it echoes in their intrinsic neighbours. E is solved for on the
    given pairs, with its diagonal set so that the diagonal does not change, as the fit of D does.
    """
    if not j.size:
        return estimate.copy()
    change = np.nan_to_num(estimate * slope)
    filters = filters + np.diag(filters.diagonal() == 0)
    between = filters[np.ix_(j, j)] * filters[np.ix_(k, k)]
    between += filters[np.ix_(j, k)] * filters[np.ix_(k, j)]
    to_diagonal = np.linalg.solve(_ridged(filters**2).T, 2 * (filters[j] * filters[k]).T)
    response = between.T - (filters[:, j] * filters[:, k]).T @ to_diagonal
    inverse = linalg.inv(_ridged(response), check_finite=False)
    sizes = inverse @ change[j, k]
    sources = np.diag(-to_diagonal @ sizes)
    sources[j, k] = sources[k, j] = sizes
    left = change - filters.T @ sources @ filters
    # A pair's own part is harder to tell where others overlap it, and is scaled to keep its error.
    left[j, k] = left[k, j] = sizes * np.sqrt(np.abs(response.diagonal() / inverse.diagonal()))
    return left / slope


def _ridged(matrix: Floats) -> Floats:
    return matrix + np.diag(limits.ECHO_RIDGE * matrix.diagonal())


def _common_remainder(estimate: Floats, stderr: Floats, most: Floats) -> Floats:
    """Return the part γγᵀ that is left when a removed signal's loadings were uneven.

    It is the leading factor of the z-scores, found by Thomson's (1934) iteration on the gaps,
    if it reaches about the 2√p that noise gives (Wigner, 1958). It is bounded by `most`, so it
    cannot absorb a strong pair.
    """
    bound, gaps = np.nan_to_num(most / stderr), np.isnan(estimate)
    zscores = np.nan_to_num(estimate / stderr).clip(-bound - 2, bound + 2)
    edge = limits.FACTOR_EVIDENCE * np.sqrt(len(zscores))
    for step in range(limits.FACTOR_ROUNDS):
        sizes, vectors = np.linalg.eigh(zscores)
        if not step and sizes[-1] < edge:
            return np.zeros_like(estimate)
        factor = (sizes[-1] * np.outer(vectors[:, -1], vectors[:, -1])).clip(-bound, bound)
        zscores[gaps] = factor[gaps]
    # Noise raises the leading eigenvalue, and this is the best that can be kept of it.
    return np.nan_to_num(factor * stderr) * np.sqrt(max(1 - (edge / sizes[-1]) ** 2, 0))
