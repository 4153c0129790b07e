"""Weighted means over dyads, and their tests: about these dyads, or about their population."""

from typing import NamedTuple

import numpy as np
from scipy import special

from intersubject.arrays import Floats
from intersubject.inference.partners.moderation import Moderated
from intersubject.inference.partners.products import squared
from intersubject.thresholds.dyads import UNLIKE_AMONG_DYADS


class Mean(NamedTuple):
    """A mean over dyads at each edge.

    Attributes:
        value: The mean, real or complex.
        variance: Its variance if all dyads have the same true value.
        spread: How many times more the dyads differ than that would make them.
        dof: The degrees of freedom of `spread`.
    """

    value: np.ndarray
    variance: Floats
    spread: Floats
    dof: Floats


class Tested(NamedTuple):
    """Two-sided p-values of a mean, and the variance that they rest on."""

    pvalue: Floats
    variance: Floats


def n_parts(values: np.ndarray) -> int:
    """Return how many real numbers each value holds."""
    return 2 if np.iscomplexobj(values) else 1


def mean_of(values: np.ndarray, variances: Floats, weights: Floats, inflation: float = 1.0) -> Mean:
    """Average dyad × edge values, given their variances and weights of the same shape.

    An `inflation` over 1 says that the values were centred on each other. With D dyads that makes
    them correlate by 1/(D − 1)², and shrinks their true differences by (D − 2)/(D − 1).
    """
    shares = weights / weights.sum(axis=0)
    value = (shares * values).sum(axis=0)
    parts = shares**2 * variances
    variance = parts.sum(axis=0)
    if len(values) == 1:
        return Mean(value, variance * inflation, np.ones(value.shape), np.ones(value.shape))
    expected = (parts * (1 - 2 * shares) + shares**2 * variance).sum(axis=0)
    spread = (shares**2 * squared(values - value)).sum(axis=0) / expected
    if inflation > 1:
        spread /= 1 - (len(values) - 1) ** -2.0
        spread += (spread - 1).clip(0) / (len(values) - 2)
    dof = np.fmax(variance**2 / (parts**2).sum(axis=0) - 1, 1) * n_parts(values)
    return Mean(value, variance * inflation, spread, dof)


def difference(first: Mean, second: Mean) -> Mean:
    """Subtract the means of two separate groups, with Satterthwaite's degrees of freedom."""
    variance = first.variance + second.variance
    observed = [mean.variance * mean.spread for mean in (first, second)]
    share = first.variance / variance
    dof = 1 / (share**2 / first.dof + (1 - share) ** 2 / second.dof)
    return Mean(first.value - second.value, variance, sum(observed) / variance, dof)


def against_zero(mean: Mean, strangers: Moderated | None, *, population: bool) -> Tested:
    """Test a mean, with its variance checked against strangers and then between dyads."""
    variance, check = mean.variance, strangers
    if population:
        base = 1.0 if strangers is None else strangers.ratio
        variance = variance * base
        check = Moderated.of(mean.spread / base, mean.dof, UNLIKE_AMONG_DYADS)
    squared_z, parts = squared(mean.value) / variance, n_parts(mean.value)
    if check is None:
        return Tested(special.chdtrc(parts, parts * squared_z), variance)
    return Tested(check.pvalue(squared_z, parts), variance * check.ratio)
