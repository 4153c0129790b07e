"""P-values for edges whose variance is known by a formula, and checked against a few values.

The check is a ratio R of observed to expected variance with few degrees of freedom. Most edges have
much the same true ratio, which the family shows well: they get Smyth's (2004) moderated t. An edge
that follows the task, or whose coupling differs between dyads, may be unlike the rest: it gets the
plain t. The p-value is the mean of the two, weighted by how likely each case makes the edge's R.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from intersubject.arrays import Floats
from intersubject.thresholds.dyads import EDGES_TO_LEARN, MOST_PRIOR_DOF

_QUARTILES = np.array([0.25, 0.5, 0.75])
# The quartiles of a normal distribution lie this many standard deviations apart.
_QUARTILE_RANGE = 1.349


@dataclass(frozen=True, eq=False)
class Moderated:
    """Two estimates of each edge's variance ratio, each with its degrees of freedom.

    Attributes:
        like: If the edge is like the rest.
        unlike: If it is not.
        weight: The chance that it is not.
    """

    like: tuple[Floats, Floats]
    unlike: tuple[Floats, Floats]
    weight: Floats

    @classmethod
    def of(cls, ratio: Floats, dof: Floats, prior: float) -> Self:
        """Learn the family's typical ratio and its spread, and weigh each edge against them.

        `prior` is the weight, for each factor e in the ratio, of an edge being unlike the rest.
        """
        ratio = np.nan_to_num(ratio, nan=1.0).clip(1e-12)
        typical, prior_dof = _prior(ratio, float(np.median(dof)))
        # The density of log R under the F distribution that the rest follow.
        odds = dof * np.maximum(ratio, typical) / (prior_dof * typical)
        density = np.exp(
            dof / 2 * np.log(odds)
            - (dof + prior_dof) / 2 * np.log1p(odds)
            - special.betaln(dof / 2, prior_dof / 2)
        )
        other = prior * (1 + EDGES_TO_LEARN / ratio.size)
        like = (prior_dof * typical + dof * ratio) / (prior_dof + dof)
        return cls((like, prior_dof + dof), (ratio, dof), other / (other + density))

    @property
    def ratio(self) -> Floats:
        """The best single estimate."""
        return self.like[0] + self.weight * (self.unlike[0] - self.like[0])

    def pvalue(self, squared_z: Floats, parts: int) -> Floats:
        """Return p-values of squared z-scores that have 1 part if real, and 2 if complex."""
        like, unlike = (special.fdtrc(parts, n, squared_z / r) for r, n in (self.like, self.unlike))
        return like + self.weight * (unlike - like)


def _prior(ratio: Floats, dof: float) -> tuple[float, float]:
    """Return the scale and degrees of freedom of the true ratios, from the quartiles of log R."""
    observed = np.log(np.quantile(ratio, _QUARTILES))
    expected = np.log(special.chdtri(dof, 1 - _QUARTILES) / dof)
    trust = (ratio.size - 1) / (ratio.size - 1 + EDGES_TO_LEARN)
    excess = trust * (np.ptp(observed) ** 2 - np.ptp(expected) ** 2) / _QUARTILE_RANGE**2
    # What a task adds to the formula's variance differs between edges by about its own size.
    excess = max(excess, trust * max(1 - np.exp(expected[1] - observed[1]), 0) ** 2)
    # The logarithm of a chi-squared variable has a variance close to 2 / (dof − 1).
    prior_dof = 1 + 2 / max(excess, 2 / MOST_PRIOR_DOF)
    median = np.log(special.fdtri(dof, prior_dof, 0.5))
    return float(np.exp(trust * (observed[1] - median))), prior_dof
