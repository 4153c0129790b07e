"""Follow the path of each fold of a cross-validation, and stop once it is past its best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.moments.sources import Covariance
from intersubject.parallel import parallel_map
from intersubject.solver.losses import equation_loss, likelihood_loss
from intersubject.solver.path import Solution, solve_path
from intersubject.solver.refit import RefitLoss
from intersubject.solver.sparsity import cross_edges, used_nodes
from intersubject.thresholds import solver as thresholds

Fold = tuple[Indices, Indices]
# The held-out loss and the number of edges, at each penalty tried.
Trail = list[tuple[float, int]]

LOSSES = ("refit", "likelihood", "paper")


class Search(NamedTuple):
    """A search for the penalty.

    Attributes:
        covariance: Gives the covariance of some rows.
        alphas: The penalties, in decreasing order.
        loss: The name of the held-out loss.
        tol: The violation to which each fit is solved.
        exhaustive: Whether to try every penalty, even past the least loss.
    """

    covariance: Callable[[Indices], Covariance]
    alphas: Floats
    loss: str
    tol: float
    exhaustive: bool

    def losses(self, folds: list[Fold]) -> Floats:
        """Return the held-out losses, penalties × folds, for as many penalties as were needed.

        Folds may run on other machines, so each stops by itself. Those that stopped too soon for
        the mean loss to be past its best are then sent on.
        """
        trails: list[Trail] = [[] for _ in folds]
        limit = len(self.alphas)
        least, best = limit if self.exhaustive else 1, 0
        while True:
            jobs = list(zip(folds, trails, strict=True))
            search = self._replace(alphas=self.alphas[:limit])
            followed = parallel_map(_follow, jobs, search, least, best)
            trails = [trail for trail, _ in followed]
            limit = min([limit, *(len(trail) for trail, too_large in followed if too_large)])
            shortest = min(map(len, trails))
            common = np.array([trail[:shortest] for trail in trails])
            if shortest == limit or _past_best(mean := common.mean(axis=0)):
                return common[:, :, 0].T
            least, best = shortest + 1, int(mean[:, 0].argmin())


def noise_level(d: int, n: int) -> float:
    """Return √(log d / n), the order of the largest chance correlation of d columns in n rows."""
    return float(np.sqrt(np.log(d) / n))


def penalty_grid(source: Covariance, n: int, count: int) -> Floats:
    """Return `count` penalties, from the one that leaves no edge to well within the noise."""
    size = len(source.groups)
    some = np.arange(0, size, size // 200 + 1)
    noise = float(source.block(some, some).diagonal().mean()) * noise_level(size, n)
    highest = source.alpha_max or noise
    lowest = min(thresholds.LOWEST_PENALTY * noise, thresholds.NARROWEST_GRID * highest)
    return np.geomspace(highest, lowest, count)


def _follow(job: tuple[Fold, Trail], search: Search, least: int, since: int) -> tuple[Trail, bool]:
    """Extend a fold's trail to `least` penalties, and until past its best from number `since` on.

    Also tell whether it ended because Θ grew too large.
    """
    fold, trail = job

    def done() -> bool:
        whole = len(trail) >= len(search.alphas)
        return whole or (len(trail) >= least and _past_best(np.array(trail[since:])))

    if done():
        return trail, False
    training, held_out = map(search.covariance, fold)
    loss = _loss(search.loss, training, held_out, len(fold[0]))
    for fit in solve_path(training, search.alphas[len(trail) :], tol=search.tol):
        trail = [*trail, (loss(fit), len(cross_edges(fit.theta, training.groups)[0]))]
        if not search.exhaustive and len(used_nodes(fit.theta)) > thresholds.MOST_SEARCHED_NODES:
            return trail, True
        if done():
            break
    return trail, False


def _loss(
    name: str, training: Covariance, held_out: Covariance, n_rows: int
) -> Callable[[Solution], float]:
    if name == "refit":
        return RefitLoss(training, held_out, n_rows)
    measure = likelihood_loss if name == "likelihood" else equation_loss
    return lambda fit: measure(fit.theta, held_out)


def _past_best(trail: Floats) -> bool:
    """Tell whether the graph has grown well beyond the one with the least loss."""
    losses, n_edges = trail.T
    best = n_edges[losses.argmin()]
    return bool(n_edges[-1] >= thresholds.OVERSHOOT * best + thresholds.OVERSHOOT_EDGES)
