"""The predictors of a second level, and all that follows from them before any value is seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from intersubject.arrays import Flags, Floats, Indices
from intersubject.inference.second_level.spaces import pair_part, subject_effects, subject_means
from intersubject.thresholds.regression import COLLINEAR


@dataclass(frozen=True, eq=False)
class Predictors:
    """The columns of y_il = μ + (x_i + x_l)ᵀβ + w_ilᵀγ, subjects' first.

    Attributes:
        subjects: Subject × column, the x.
        pairs: Column × subject × subject, the w.
        clusters: Each subject's cluster. Different clusters are independent.
    """

    subjects: Floats
    pairs: Floats
    clusters: Indices

    @classmethod
    def of_subjects(cls, columns: Floats) -> Self:
        """Return predictors of independent subjects, with no terms of pairs."""
        n_subjects = len(columns)
        return cls(columns, np.empty((0, n_subjects, n_subjects)), np.arange(n_subjects))

    @property
    def n_columns(self) -> int:
        return self.subjects.shape[1] + len(self.pairs)

    def among(self, people: Flags | Indices) -> Self:
        """Return the predictors of some of the subjects."""
        pairs = self.pairs[:, people][:, :, people]
        return type(self)(self.subjects[people], pairs, self.clusters[people])


@dataclass(frozen=True, eq=False)
class Design:
    """Predictors, turned so that they are orthogonal over subjects and over pairs alike.

    Each turned column has unit length, so generalised least squares treats each by itself.

    Attributes:
        effects: Subject × turned column: its part in the space of subjects' effects.
        remainders: The pair part of each of `Predictors.pairs`.
        turn: Column × turned column.
        shares: The part of each turned column's square that lies in the space of subjects.
        estimable: Which columns are no combination of the others and a constant.
    """

    effects: Floats
    remainders: Floats
    turn: Floats
    shares: Floats
    estimable: Flags

    @classmethod
    def of(cls, predictors: Predictors) -> Self:
        """Split each column into its two parts, and diagonalise both Gram matrices at once."""
        own, pairs = predictors.subjects, predictors.pairs
        means = subject_means(pairs)
        effects = np.hstack([own - own.mean(axis=0), subject_effects(means).T])
        remainders = pair_part(pairs, means)
        of_subjects = (len(own) - 2) * effects.T @ effects
        of_pairs = np.tensordot(remainders, remainders, ([1, 2], [1, 2])) / 2
        gram = of_subjects + linalg.block_diag(np.zeros((own.shape[1],) * 2), of_pairs)

        # A constant column is left with rounding errors, which must not be scaled up.
        sizes = np.concatenate([(own**2).sum(axis=0), (pairs**2).sum(axis=(1, 2))])
        varies = np.diag(gram) > COLLINEAR**2 * sizes
        scale = varies / np.sqrt(np.where(varies, np.diag(gram), 1))
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        kept = values > COLLINEAR
        whitener = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        shares, rotation = np.linalg.eigh(whitener.T @ of_subjects @ whitener)
        turn = whitener @ rotation
        estimable = (vectors[:, ~kept] ** 2).sum(axis=1) < COLLINEAR
        return cls(effects @ turn, remainders, turn, np.clip(shares, 0, 1), estimable)

    @property
    def pair_turn(self) -> Floats:
        """The rows of `turn` that belong to the columns of pairs."""
        return self.turn[len(self.turn) - len(self.remainders) :]

    def information(self, ratio: Floats) -> Floats:
        """Return test × turned column: Xᵀ V⁻¹ X, given each test's ratio of variances."""
        return 1 + (ratio[:, None] - 1) * self.shares

    def weights(self, ratio: Floats) -> tuple[Floats, Floats]:
        """Return the linear form of each estimate, given each test's ratio of variances.

        Returns:
            Test × column × subject weights of subjects' effects, and test × column × column of
            pairs weights of the values' inner products with `remainders`.
        """
        inverse = self.turn / self.information(ratio)[:, None]
        of_subjects = inverse @ self.effects.T * ((len(self.effects) - 2) * ratio[:, None, None])
        return of_subjects, inverse @ self.pair_turn.T
