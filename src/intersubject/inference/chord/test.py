"""The untangle-and-chord test of every edge between two subjects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.errors import InputError, NoValidTestError
from intersubject.inference.chord import fit
from intersubject.inference.chord.debias import Chord, block_diagonal
from intersubject.inference.chord.options import ChordOptions, Variance
from intersubject.inference.chord.rows import inverse_rows, refit_rows
from intersubject.inference.multiplicity import two_sided
from intersubject.inference.statistics import Statistics
from intersubject.solver.search import noise_level
from intersubject.thresholds.solver import CHORD_MIN_ROWS

# The method holds several dense d × d arrays, and each row of M costs up to d n².
MAX_REGIONS = 4000


@dataclass(frozen=True, eq=False)
class _Pass:
    """The result of one assignment of the halves to their roles."""

    estimate: Floats
    variance: Floats
    partial_correlation: Floats
    details: dict[str, Any]


def untangle_and_chord(
    x: Floats, y: Floats, options: ChordOptions
) -> tuple[Statistics, list[dict[str, Any]]]:
    """Test every cross edge, given rows that are independent, centred and scaled.

    Each pass gives Θᵘ = Θ̂ − M (S Θ̂ D + S − D) Pᵀ and the variance ξ² of √n Θᵘ. Where there is no
    edge, z = −√n θᵘ / ξ is asymptotically standard normal (Ma, Lu and Liu, arXiv 1709.07036).
    Also returns the penalty and the bounds of each pass.
    """
    width = x.shape[1]
    _check_size(len(x), width + y.shape[1], options)
    first, second = _split(np.hstack([x, y], dtype=float), options)
    roles = [(first, second), (second, first)] if options.cross_fit else [(first, second)]
    passes = [_one_pass(*halves, width, options) for halves in roles]

    # The leading error of a pass comes from its own first half, so the passes are uncorrelated.
    estimate = np.mean([each.estimate for each in passes], axis=0)
    stderr = np.sqrt(np.mean([each.variance for each in passes], axis=0) / len(passes))
    zscore = -estimate / stderr
    size = np.abs(np.mean([each.partial_correlation for each in passes], axis=0))
    columns = {
        "estimate": estimate,
        "stderr": stderr,
        "zscore": zscore,
        "pvalue": two_sided(zscore),
        "effect": np.copysign(np.minimum(size, 1), -estimate),
    }
    return Statistics.from_dense(columns), [each.details for each in passes]


def _one_pass(first: Floats, second: Floats, width: int, options: ChordOptions) -> _Pass:
    """Take S and Θ̂ from the `first` half, and M and P from the `second`."""
    n, d = first.shape
    covariance, held_out = (half.T @ half / len(half) for half in (first, second))

    bound = options.slack * noise_level(d, n)
    m = inverse_rows(held_out, np.arange(width), bound, options.rows)
    p = inverse_rows(held_out[width:, width:], np.arange(d - width), bound, options.rows)
    left, right = m.matrix, np.pad(p.matrix, ((0, 0), (width, 0)))

    theta, nodes, alpha = _first_estimate(covariance, held_out, width, n, options)
    if options.refit:
        left = refit_rows(left, np.arange(width), covariance, nodes)
        right = refit_rows(right, np.arange(width, d), block_diagonal(covariance, width), nodes)
    chord = Chord(theta, covariance, left, right)
    estimate, variance = chord.estimate(), _variance(chord, first, options.variance) / n
    correlation = -estimate / chord.precision_scale()
    if options.refit:
        # The inverse of a sample covariance is too large by this share, and between two refitted
        # regions its plug-in variance is too small by the same.
        share = 1 - (len(nodes) + 1) / n
        variance[np.ix_(nodes[nodes < width], nodes[nodes >= width] - width)] /= share
        estimate, variance = estimate * share, variance * share**2

    details = {
        "rows": n,
        "alpha": alpha,
        "active_regions": len(nodes),
        "bound": bound,
        "raised_in_m": _raised(m.bounds, bound),
        "raised_in_p": _raised(p.bounds, bound),
    }
    return _Pass(estimate, np.where(variance > 0, variance, np.nan), correlation, details)


def _check_size(n_rows: int, d: int, options: ChordOptions) -> None:
    if d > MAX_REGIONS:
        raise InputError(
            f"Untangle and chord takes up to {MAX_REGIONS} regions in all, not {d}: "
            "use the conditional method."
        )
    if n_rows < CHORD_MIN_ROWS:
        raise NoValidTestError(
            f"Untangle and chord halves the data and needs {CHORD_MIN_ROWS} independent rows, "
            f"not {n_rows}: give longer recordings."
        )
    if options.slack * noise_level(d, n_rows // 2) >= 1:
        raise InputError(
            f"A slack of {options.slack} makes M zero with {n_rows} rows: give a smaller slack."
        )


def _split(rows: Floats, options: ChordOptions) -> tuple[Floats, Floats]:
    if options.split == "alternate":
        return rows[::2], rows[1::2]
    first, second = np.array_split(rows, 2)
    return first, second


def _first_estimate(
    covariance: Floats, held_out: Floats, width: int, n: int, options: ChordOptions
) -> tuple[Floats, Indices, float]:
    """Return Θ̂, its active regions and its penalty."""
    solution = None
    if options.alpha == "validate":
        solution = fit.fit_validated(covariance, width, n, held_out)
        alpha = solution.alpha
    else:
        alpha = options.alpha or noise_level(len(covariance), n)
    if options.refit:
        nodes, alpha = fit.select_nodes(covariance, width, n, alpha)
        return fit.refit_theta(covariance, width, nodes), nodes, alpha
    solution = solution or fit.fit_at(covariance, width, n, alpha)
    return solution.theta.toarray(), solution.nodes, float(alpha)


def _variance(chord: Chord, rows: Floats, form: Variance) -> Floats:
    if form == "empirical":
        return chord.empirical_variance(rows)
    return chord.gaussian_variance() if form == "gaussian" else chord.paper_variance()


def _raised(bounds: Floats, asked: float) -> dict[str, float]:
    """Return the λ′ of each row that needed a larger one, by the region's position."""
    return {str(j): float(bounds[j]) for j in np.flatnonzero(bounds > asked)}
