"""The outcome of testing a set of pairs under one conditioning set."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.conditional.conditioning import Conditioning, RegionAxes
from intersubject.inference.conditional.pairs import Block
from intersubject.moments.sources import Covariance
from intersubject.whitening.table import Rows

_SAMPLE_NODES = 1000


class EdgeColumns(NamedTuple):
    """What is known of each pair.

    Attributes:
        zscore: The statistic, standard normal where there is no edge.
        estimate: The entry of the cross precision.
        null_error: Its standard error where there is no edge.
        growth: What each unit of squared effect adds to its variance.
        partial: The partial correlation.
        fisher_error: The standard error of its Fisher's z.
    """

    zscore: Floats
    estimate: Floats
    null_error: Floats
    growth: Floats
    partial: Floats
    fisher_error: Floats


class ResidualDependence(NamedTuple):
    """Dependence between inactive nodes, of which there is none if the conditioning set is right.

    Attributes:
        excess: Their mean squared z, less 1.
        error: Its standard error if there is none.
    """

    excess: float
    error: float

    @classmethod
    def of(cls, zscore: Floats, pairs: Block, residuals: Floats, dof: float) -> Self:
        """Measure it on a block of z, given the nodes' unit residuals."""
        if min(zscore.shape) < 2 or np.isnan(zscore).all():
            return cls(0.0, np.inf)
        # Tests of correlated residuals are correlated, so their mean square varies more.
        sides = (residuals[:, nodes] for nodes in pairs)
        spreads = [max(((r.T @ r) ** 2).sum() - r.shape[1] ** 2 / dof, 1) for r in sides]
        counted_twice = 2 if np.array_equal(*pairs) else 1
        error = np.sqrt(2 * counted_twice * spreads[0] * spreads[1]) / zscore.size
        return cls(float(np.nanmean(zscore**2) - 1), float(error))


@dataclass(frozen=True, eq=False)
class EdgeTests:
    """Tests of pairs of nodes, one entry a pair.

    Attributes:
        conditioning: What they are conditioned on.
        first: One end of each pair.
        second: The other end.
        columns: Their statistics.
        dof: The degrees of freedom of most of them.
        collinear: Which nodes could not be tested.
        residual_dependence: The dependence that the conditioning set missed.
        listed_below: Every pair with a smaller p-value is listed.
    """

    conditioning: Conditioning
    first: Indices
    second: Indices
    columns: EdgeColumns
    dof: float
    collinear: Flags
    residual_dependence: ResidualDependence
    listed_below: float = 1.0

    def widened(self, factor: float) -> Self:
        """Return the tests with their standard errors multiplied by `factor`."""
        found = self.columns
        errors = {
            "null_error": found.null_error * factor,
            "fisher_error": found.fisher_error * factor,
        }
        return replace(self, columns=found._replace(zscore=found.zscore / factor, **errors))


class Model(Protocol):
    """A design whose edges can be tested under any conditioning set."""

    rows: Rows
    sides: list[RegionAxes]
    n_tests: int

    def covariance(self) -> tuple[Covariance, Indices]:
        """Return the correlations that STRINGS is fitted to, and the node of each column."""

    def test(self, conditioning: Conditioning, *, final: bool = False) -> EdgeTests:
        """Test the edges. Until `final`, a cheaper approximation may do."""

    def finalise(self, tested: EdgeTests) -> EdgeTests:
        """Return the final tests under the conditioning set of `tested`."""


def sample_of(nodes: Indices, key: Floats) -> Indices:
    """Return at most a thousand of `nodes`, spread evenly by their `key`."""
    step = -(-len(nodes) // _SAMPLE_NODES)
    return nodes if step <= 1 else np.sort(nodes[np.argsort(key[nodes])[::step]])


def t_to_z(t: Floats, dof: Floats | float) -> Floats:
    """Return normal scores with the tail areas of Student's t, by Hill's expansion.

    Unlike a round trip through the p-value it does not saturate, and it is much quicker.
    """
    shifted = dof - 0.5
    root = np.sqrt(shifted * np.log1p(t * t / dof))
    return np.copysign(root * (1 + (root * root + 3) / (48 * shifted**2)), t)
