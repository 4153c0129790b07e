"""Proximal Newton on a working set of nodes, where every matrix is small and dense."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from intersubject.arrays import Floats, Indices
from intersubject.solver.determinant import determinant_form
from intersubject.solver.kernels import descend

MAX_SWEEPS = 2000
# Each Newton system is solved until its violation is this share of the present one.
FORCING = 0.1
# How many new entries each node may free in one step. Most violations are echoes of a few.
NEW_ENTRIES = 2
# By self-concordance a step that promises less than this is safe, and rounding may hide its gain.
SAFE_DECREASE = 1e-3


class Subproblem:
    """STRINGS on one block of the covariance, and the present iterate.

    Attributes:
        theta: The iterate Θ.
        fitted: W = (I + D Θ)⁻¹ D. The gradient of the loss is S − W.
        violation: The largest violation of the optimality conditions at Θ.
        n_sweeps: The sweeps of coordinate descent in the last step.
    """

    def __init__(
        self,
        covariance: Floats,
        groups: Indices,
        alpha: float,
        ridge: float,
        penalise_within: bool,
        guesses: list[Floats],
    ) -> None:
        """Start from the first of `guesses` that is in the domain, or else from zero."""
        same = groups[:, None] == groups
        within = covariance * same
        within.flat[:: len(within) + 1] += ridge
        self.covariance = covariance
        self.form = determinant_form(within, groups)
        self.penalty = np.broadcast_to(alpha, same.shape) if penalise_within else alpha * ~same
        self.unpenalised = (
            [] if penalise_within else [np.flatnonzero(groups == g) for g in np.unique(groups)]
        )
        self.n_iterations = self.n_sweeps = 0
        for theta in [*guesses, np.zeros_like(covariance)]:
            logdet, factor = self.form.factor(theta)
            if np.isfinite(logdet):
                break
        self._move_to(theta, logdet, factor)

    def step(self, tol: float) -> bool:
        """Take one damped Newton step, and tell whether one was found."""
        self.n_iterations += 1
        self.n_sweeps = 0
        target = self._newton_target(max(FORCING * self.violation, 0.3 * tol))
        changed = np.flatnonzero(target != self.theta)
        old, new = self.theta.flat[changed], target.flat[changed]
        penalty, covariance = self.penalty.flat[changed], self.covariance.flat[changed]
        promised = self.gradient.flat[changed] @ (new - old) + penalty @ (np.abs(new) - np.abs(old))
        for length in 0.5 ** np.arange(40 if len(changed) else 0):
            target.flat[changed] = trial = (1 - length) * old + length * new
            logdet, factor = self.form.factor(target)
            gain = covariance @ (trial - old) + penalty @ (np.abs(trial) - np.abs(old))
            gain -= logdet - self.logdet
            if gain <= 1e-3 * length * promised or max(abs(promised), gain) < SAFE_DECREASE:
                self._move_to(target, logdet, factor)
                return True
        return False

    def _move_to(self, theta: Floats, logdet: float, factor: Floats) -> None:
        self.theta, self.logdet = theta, logdet
        self.fitted = self.form.fitted(factor)
        self.gradient = self.covariance - self.fitted
        self.support = support = np.flatnonzero(theta != 0)
        self.excess = np.abs(self.gradient)
        self.excess -= self.penalty
        self.excess.flat[support] = 0.0
        slopes = self.gradient.flat[support]
        slopes += self.penalty.flat[support] * np.sign(theta.flat[support])
        self.violation = float(np.abs(slopes).max(initial=self.excess.max()))

    def _free_entries(self) -> tuple[Indices, Indices]:
        """Return the support and each node's worst violations, in the upper triangle."""
        size = len(self.theta)
        nodes = np.arange(size)
        free = [self.support]
        for _ in range(NEW_ENTRIES):
            worst = nodes * size + self.excess.argmax(axis=1)
            free.append(worst[self.excess.flat[worst] > 0])
            self.excess.flat[worst] = 0.0
        rows, columns = np.divmod(np.concatenate(free), size)
        upper = np.minimum(rows, columns) * size + np.maximum(rows, columns)
        return np.divmod(np.unique(upper[self.penalty.flat[upper] > 0]), size)

    def _newton_target(self, accuracy: float) -> Floats:
        """Return Θ + Δ, where Δ minimises the quadratic model over the free entries."""
        rows, columns = self._free_entries()
        # With W scaled to a unit diagonal float32 serves for a direction, whatever the units.
        scale = self.fitted.diagonal() ** -0.5
        units = scale[rows] * scale[columns]
        w = (self.fitted * scale * scale[:, None]).astype(float if self.unpenalised else np.float32)
        moved = np.zeros_like(w)
        values = self.theta[rows, columns] / units
        run_sweeps = partial(
            descend,
            w,
            moved,
            np.searchsorted(rows, np.arange(len(w) + 1)),
            columns,
            self.gradient[rows, columns] * units,
            self.penalty[rows, columns] * units,
            values,
            accuracy * units,
        )
        target = self.theta.copy()
        if self.unpenalised:
            target += self._alternate(run_sweeps, w, moved, scale)
        else:
            self.n_sweeps += run_sweeps(MAX_SWEEPS, self.n_iterations)[0]
        target[rows, columns] = target[columns, rows] = values * units
        return target

    def _alternate(self, run_sweeps: Callable, w: Floats, moved: Floats, scale: Floats) -> Floats:
        """Alternate sweeps with exact updates of the unpenalised blocks; return the blocks' Δ."""
        units = np.outer(scale, scale)
        gradient = self.gradient * units
        blocks = [np.ix_(nodes, nodes) for nodes in self.unpenalised]
        inverses = [linalg.pinvh(w[block], rtol=1e-10) for block in blocks]
        delta = np.zeros_like(w)
        for _ in range(MAX_SWEEPS):
            self.n_sweeps += 1
            for nodes, block, inverse in zip(self.unpenalised, blocks, inverses, strict=True):
                update = inverse @ (gradient[block] + w[nodes] @ moved[:, nodes]) @ inverse
                update = (update + update.T) / 2
                delta[block] -= update
                moved[nodes] -= update @ w[nodes]
            if run_sweeps(1, self.n_sweeps)[1]:
                break
        return delta * units
