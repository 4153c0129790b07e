"""How much the products of re-paired people, or trials, vary."""

from typing import NamedTuple

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.inference.partners.products import Profiles, products, repaired, squared
from intersubject.thresholds.dyads import ORDINARY_RATIO, STRANGER_PAIRS


class Strangers(NamedTuple):
    """Sums over re-paired units, for each edge.

    Attributes:
        squares: Of their squared products.
        variance: Of the variance that the formula gives those.
        variance_squares: Of the squares of that variance, scaled up if pairs depend on each other.
    """

    squares: Floats
    variance: Floats
    variance_squares: Floats

    @property
    def dof(self) -> Floats:
        """Satterthwaite's degrees of freedom, which are few where a few loud pairs dominate."""
        return np.fmax(self.variance**2 / self.variance_squares, 1)


def mismatched(roles: list[Profiles], present: Flags, sums: np.ndarray, least: int) -> Strangers:
    """Pair each centred unit with at least `least` others, as far as there are any."""
    n_units, counts = len(present), present.sum(axis=0)
    n_shifts = min(max(-(-STRANGER_PAIRS // n_units), least), n_units - 1)
    # Centring spreads the real pairs' mean product over the others, with the opposite sign.
    mean = sums.sum(axis=0) / counts[counts > 1].sum()
    spread = present / (counts - 1).clip(1)
    squares, variance, variance_squares = np.zeros((3, *mean.shape))
    count = 0
    for shift in (1 + index * (n_units - 1) // n_shifts for index in range(n_shifts)):
        found, expected = repaired(roles[0], roles[1], shift)
        overlap = np.vecdot(spread, np.roll(present, -shift, axis=0))
        found += overlap[:, None, None] * mean
        squares += squared(found).sum(axis=0)
        variance += expected.sum(axis=0)
        variance_squares += (expected**2).sum(axis=0)
        count += int(np.count_nonzero(overlap))
    # Putting the mean product back used up a little of each one's variance.
    left = 1 - (n_units - 1) ** -3.0
    dependence = max(count / (n_units * (n_units - 2)), 1)
    return Strangers(squares, variance * left, variance_squares * left**2 * dependence)


def without_echoes(strangers: Strangers, uncentred: list[np.ndarray]) -> Strangers:
    """Limit the strangers' squares to what they are before centring, where that is far less.

    Among few dyads, centring echoes one dyad's strong coupling in the mismatched pairs, where it
    would pass for a task. A real task would show in them before centring too.
    """
    first, second = uncentred
    shifts = range(1, len(first))
    squares = sum(squared(products(first, np.roll(second, n, axis=0))).sum(axis=0) for n in shifts)
    limit = np.maximum(squares, ORDINARY_RATIO * strangers.variance)
    return strangers._replace(squares=np.minimum(strangers.squares, limit))
