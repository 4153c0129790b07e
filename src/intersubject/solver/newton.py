"""Proximal Newton on a working set of nodes, where every matrix is small and dense.

The scheme is that of QUIC (Hsieh, Sustik, Dhillon and Ravikumar, JMLR 15, 2014). The loss
tr(Θ S) − logdet(I + D Θ) has gradient G = S − W and Hessian W ⊗ W, where W = (I + D Θ)⁻¹ D.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.errors import ConvergenceError
from intersubject.solver.determinant import determinant_forms, group_blocks
from intersubject.solver.direction import minimise, minimise_unpenalised, scaled_model
from intersubject.solver.survey import survey

# Each Newton system is solved until its violation is this share of the present one.
FORCING = 0.1
# The last needs only come within this share of the tolerance.
LAST_FORCING = 0.4
# Most violations are echoes of a few, so in one step a node frees only this many new entries,
NEW_ENTRIES = 2
# and this many more for each that it has.
ENTRY_GROWTH = 0.5
# A step must gain this share of what it promises. One that gains less has come close to the edge
# of the domain, and the next steps would each only halve the distance back.
LEAST_GAIN = 0.2
# By self-concordance a step that promises less than this is safe, and rounding may hide its gain.
SAFE_DECREASE = 1e-3
MAX_ITERATIONS = 500
# Steps in a row that may fail to lower the violation.
PATIENCE = 40
# A rough W is trusted until the violation is down to this share of the penalty.
ROUGH_LIMIT = 1e-4


class Subproblem:
    """STRINGS on one block of the covariance, and the present iterate.

    Attributes:
        theta: The iterate Θ.
        logdet: logdet(I + D Θ).
        fitted: W at Θ.
        excess: The worst violation of the optimality conditions in each row. It is negative for a
            row of zeros that meets them.
        violation: The largest of those, or zero.
    """

    def __init__(
        self,
        covariance: Floats,
        groups: Indices,
        alpha: float,
        ridge: float,
        penalise_within: bool,
        guesses: Iterable[Floats],
    ) -> None:
        """Start from the first of `guesses` that is in the domain, or else from zero."""
        self.covariance, self.groups, self.blocks = covariance, groups, group_blocks(groups)
        self.alpha, self.within_alpha = float(alpha), float(alpha * penalise_within)
        # The forms read only the diagonal blocks.
        within = covariance + ridge * np.eye(len(groups)) if ridge else covariance
        self.form, self.accurate_form = determinant_forms(within, self.blocks)
        if not penalise_within:
            self.form = self.accurate_form
        self._n_steps, self._stiff = 0, False
        self._start(guesses)

    @property
    def rough(self) -> bool:
        """Whether W, and so the violation, is only good enough to take steps by."""
        return self.form is not self.accurate_form

    def converge(self, tol: float, *, accurately: bool) -> list[int]:
        """Take Newton steps until the violation is within `tol`, and return each step's sweeps.

        Unless `accurately`, the violation may be that of a rough W.
        """
        sweeps: list[int] = []
        if self.rough:
            sweeps += self._iterate(max(tol, ROUGH_LIMIT * self.alpha))
            if accurately or not self.violation <= tol:
                self.form = self.accurate_form
                self._start([self.theta])
        sweeps += self._iterate(tol)
        if not self.violation <= tol:
            raise ConvergenceError(
                f"STRINGS stopped at an optimality violation of {self.violation:.2g} at"
                f" alpha={self.alpha:.3g}; raise tol or alpha, or standardise the columns."
            )
        return sweeps

    def _iterate(self, tol: float) -> list[int]:
        """Take steps until the violation is within `tol` or stops falling."""
        sweeps: list[int] = []
        best, best_at, strictness = self.violation, 0, 1.0
        while self.violation > tol and len(sweeps) < min(best_at + PATIENCE, MAX_ITERATIONS):
            before = self.violation
            n_sweeps = self._step(max(FORCING * before, LAST_FORCING * tol) / strictness)
            if n_sweeps is None:
                break
            sweeps.append(n_sweeps)
            # Sweeps judge a direction by their own steps, and many tiny steps can add up to a large
            # violation. So when they stop at once and little is gained, the next must do more.
            stalled = n_sweeps <= 2 and self.violation > before / 2
            strictness = 4 * strictness if stalled else max(strictness / 2, 1.0)
            if self.violation < best:
                best, best_at = self.violation, len(sweeps)
        return sweeps

    def _start(self, guesses: Iterable[Floats]) -> None:
        for theta in chain(guesses, [np.zeros(self.covariance.shape)]):
            logdet, factor = self.form.factor(theta)
            if np.isfinite(logdet):
                break
        self._move_to(theta, logdet, factor)

    def _move_to(self, theta: Floats, logdet: float, factor: Floats) -> None:
        """Compute W, the violations, and the entries that the next step may change."""
        self.theta, self.logdet, self.fitted = theta, logdet, self.form.fitted(factor)
        settings = self.groups, self.alpha, self.within_alpha, NEW_ENTRIES, ENTRY_GROWTH
        self.excess, self._free = survey(self.covariance, self.fitted, self.theta, *settings)
        if not self.within_alpha:
            self._free |= np.triu(self.groups[:, None] == self.groups)
        self.violation = float(self.excess.max(initial=0.0))

    def _step(self, accuracy: float) -> int | None:
        """Take one damped Newton step and return its sweeps, or None if no step was found."""
        self._n_steps += 1
        rows, columns = np.divmod(np.flatnonzero(self._free), len(self._free))
        theta, covariance = self.theta, self.covariance[rows, columns]
        old, gradient = theta[rows, columns], covariance - self.fitted[rows, columns]
        penalty = np.where(self.groups[rows] == self.groups[columns], self.within_alpha, self.alpha)
        precision = np.float32 if self.within_alpha else np.float64
        terms = gradient, penalty, old, accuracy, precision
        model, units = scaled_model(self.fitted, rows, columns, *terms)
        if self.within_alpha:
            new, n_sweeps, self._stiff = minimise(model, self._n_steps, self._stiff)
        else:
            new, n_sweeps, _ = minimise_unpenalised(model, self.blocks)
        new *= units
        copies = 2.0 - (rows == columns)
        promised = copies @ (gradient * (new - old) + penalty * (np.abs(new) - np.abs(old)))
        for halvings in range(40):
            length = 0.5**halvings
            theta[rows, columns] = theta[columns, rows] = trial = (1 - length) * old + length * new
            logdet, factor = self.form.factor(theta)
            gain = copies @ (covariance * (trial - old) + penalty * (np.abs(trial) - np.abs(old)))
            gain -= logdet - self.logdet
            if gain <= LEAST_GAIN * length * promised or max(abs(promised), gain) < SAFE_DECREASE:
                self._move_to(theta, logdet, factor)
                return n_sweeps
        theta[rows, columns] = theta[columns, rows] = old
        return None
