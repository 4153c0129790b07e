"""Which nodes the solver works on. Among them, STRINGS is the same problem on that part of S."""

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.solver.newton import Subproblem

# The set grows by its own size in a round, but by at least this and at most LARGE_SET.
MIN_GROWTH = 128
# Past this size, carrying unused nodes costs more than finding some of them again.
LARGE_SET = 600
# Nodes within this share of the penalty join too, to save rounds.
NEARLY = 0.1
# Past this share of all nodes, taking the others costs less than checking them.
MOST = 0.7


class WorkingSet:
    """The nodes in play at one penalty.

    Attributes:
        nodes: Those nodes, in increasing order.
        crowded: Whether the last round had no room for some violators.
    """

    def __init__(self, nodes: Indices, size: int) -> None:
        self.nodes, self.crowded = nodes, False
        self._violations = np.zeros(size, dtype=int)

    def grow(self, excess: Floats, tol: float, alpha: float, problem: Subproblem | None) -> bool:
        """Take in the worst violators and near ones, and tell whether there were any.

        Args:
            excess: The worst violation in each idle node's row, and −∞ for the others.
            tol: The violation that is accepted.
            alpha: The penalty.
            problem: The problem on the present nodes, if it has been set up.
        """
        n_violators = int(np.count_nonzero(excess > tol))
        room = max(MIN_GROWTH, min(len(self.nodes), LARGE_SET))
        self.crowded = n_violators > room
        if not n_violators:
            return False
        near = np.flatnonzero(excess > -NEARLY * alpha)
        added = near[
            np.argsort(-excess[near], kind="stable")[: min(room, n_violators + MIN_GROWTH)]
        ]
        if problem is not None and len(self.nodes) > LARGE_SET:
            self._prune(problem)
        self._violations[added] += excess[added] > tol
        self.nodes = np.union1d(self.nodes, added)
        if len(self.nodes) > MOST * len(excess):
            self.nodes, self.crowded = np.arange(len(excess)), False
        return True

    def _prune(self, problem: Subproblem) -> None:
        """Drop the unused nodes but for the nearest to violating."""
        # A node that has violated twice stays, so the rounds cannot cycle.
        kept = problem.theta.any(axis=1) | (self._violations[self.nodes] > 1)
        unused = np.flatnonzero(~kept)
        kept[unused[np.argsort(-problem.excess[unused], kind="stable")[:MIN_GROWTH]]] = True
        self.nodes = self.nodes[kept]
