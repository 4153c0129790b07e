"""The variance that subjects bring to an estimate, robust to unequal noise and to clusters.

This is the bias-reduced sandwich (CR2) of Bell and McCaffrey (2002, Survey Methodology 28). Its
degrees of freedom allow for subjects who are noisier than others over all the tests.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize, sparse, special

from intersubject.arrays import Floats, Indices
from intersubject.thresholds.regression import COLLINEAR, MATCHED_LEVEL

_ANGLES = 64


@dataclass(frozen=True, eq=False)
class SubjectErrors:
    """What turns subjects' values into each cluster's part of an estimate's error.

    Attributes:
        residuals: Subject × subject: (I − H_gg)^−½ (I − H), for the hat matrix H.
        members: Cluster × subject, 1 where the subject is in the cluster.
    """

    residuals: Floats
    members: sparse.csr_array

    @classmethod
    def of(cls, columns: Floats, clusters: Indices) -> Self:
        """Prepare for a regression on subject × column predictors and a constant."""
        n_subjects = len(columns)
        basis = linalg.orth(np.column_stack([np.full(n_subjects, 1 / n_subjects), columns]), 1e-7)
        residuals = np.eye(n_subjects) - basis @ basis.T
        # Clusters are numbered as they appear, so that lone subjects keep their places.
        _, firsts, codes = np.unique(clusters, return_index=True, return_inverse=True)
        codes = firsts.argsort().argsort()[codes]
        sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
        for size in np.unique(sizes):
            rows = order[sizes[codes[order]] == size].reshape(-1, size)
            values, vectors = np.linalg.eigh(residuals[rows[:, :, None], rows[:, None]])
            # A direction that the model fits exactly has no residual to scale up.
            scale = (values > COLLINEAR) / np.sqrt(np.maximum(values, COLLINEAR))
            residuals[rows] = (vectors * scale[:, None]) @ vectors.mT @ residuals[rows]
        members = sparse.csr_array((np.ones(n_subjects), (codes, np.arange(n_subjects))))
        return cls(residuals, members)

    def scores(self, values: Floats, weights: Floats) -> Floats:
        """Return test × column × cluster parts, whose squares sum to each estimate's variance.

        `values` is test × subject, and `weights` is (test or 1) × column × subject.
        """
        return self.by_cluster(weights * (values @ self.residuals.T)[:, None])

    def by_cluster(self, parts: Floats) -> Floats:
        """Sum the last axis of a test × column × subject array within clusters."""
        summed = parts.reshape(-1, parts.shape[-1]) @ self.members.T
        return summed.reshape(*parts.shape[:2], -1)

    def noise(self, values: Floats) -> Floats:
        """Sum over tests each subject's squared residual, relative to the test's mean square."""
        squares = (values @ self.residuals.T) ** 2
        return (squares / np.maximum(squares.mean(axis=1, keepdims=True), 1e-300)).sum(axis=0)

    def expected(self, weights: Floats) -> Floats:
        """Return the mean of each column's variance estimate in unit noise."""
        return np.array([(self._form(row) ** 2).sum() for row in weights])

    def dof(self, weights: Floats, noise: Floats) -> Floats:
        """Return each column's degrees of freedom, given each subject's relative variance."""
        forms = (self._form(row) * np.sqrt(noise) for row in weights)
        return np.array([_matching_dof(np.linalg.eigvalsh(form @ form.T)) for form in forms])

    def _form(self, weights: Floats) -> Floats:
        return self.members @ (weights[:, None] * self.residuals)


def _matching_dof(eigenvalues: Floats) -> float:
    """Return the degrees of freedom at which t has the critical value of Z / √(Σ λ χ²₁).

    Satterthwaite's two moments would halve the error rate for a skewed covariate. By Craig's form
    of the normal tail, the exact two-sided tail at t is the mean over angles φ in (0, π/2) of
    Π (1 + t² λ / sin² φ)^−½. Further out, Student's t is the heavier of the two.
    """
    if not eigenvalues.sum() > 0:
        return 1.0
    angles = (np.arange(_ANGLES) + 0.5) * np.pi / (2 * _ANGLES)
    ratios = np.maximum(eigenvalues, 0)[:, None] / eigenvalues.sum() / np.sin(angles) ** 2

    def beyond(t: float) -> float:
        return np.exp(-np.log1p(t * t * ratios).sum(axis=0) / 2).mean() - MATCHED_LEVEL

    return special.stdtridf(MATCHED_LEVEL / 2, -optimize.brentq(beyond, 1, 100))
