"""Estimates and tests of every column of a design, for a block of tests with nothing missing."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from intersubject.arrays import Flags, Floats
from intersubject.inference.marginal.tails import normal_score
from intersubject.inference.multiplicity import two_sided
from intersubject.inference.second_level import crossed, spaces
from intersubject.inference.second_level.design import Design, Predictors
from intersubject.inference.second_level.pair_errors import PairErrors, PairMoments
from intersubject.inference.second_level.subject_errors import SubjectErrors
from intersubject.thresholds import regression as thresholds


class Fit(NamedTuple):
    """Test × column arrays. `dof` is that of `estimate / stderr`, for intervals."""

    estimate: Floats
    stderr: Floats
    zscore: Floats
    dof: Floats

    def column(self, position: int) -> tuple[dict[str, Floats], float | None]:
        """Return one column's tests, and their median degrees of freedom, or None if it has none.

        Each standard error is scaled so that its 95% interval is the same at that median.
        """
        estimate, stderr, zscore, dof = (values[:, position] for values in self)
        columns = {"estimate": estimate, "stderr": stderr, "zscore": zscore}
        columns["pvalue"] = two_sided(zscore)
        if not (defined := np.isfinite(zscore)).any():
            return columns, None
        median, tail = float(np.median(dof[defined])), thresholds.MATCHED_LEVEL / 2
        distinct, places = np.unique(dof, return_inverse=True)
        scale = special.stdtrit(distinct, tail) / special.stdtrit(median, tail)
        return columns | {"stderr": stderr * scale[places]}, median


class Parts(NamedTuple):
    """Test × column estimates with the parts of their errors, before degrees of freedom are known.

    Attributes:
        estimate: The coefficient.
        of_subjects: The variance that subjects' effects bring.
        of_pairs: The variance that pairs bring.
        excess: The further variance if people differ in whom they resemble.
        chance: The standard deviation of `excess` if they do not.
        third: The third cumulant.
        fourth: The fourth.
    """

    estimate: Floats
    of_subjects: Floats
    of_pairs: Floats
    excess: Floats
    chance: Floats
    third: Floats
    fourth: Floats


@dataclass(frozen=True, eq=False)
class Model:
    """A design with its robust errors.

    Attributes:
        design: The predictors.
        subjects: The errors that subjects bring.
        pairs: The errors that pairs bring, if there are columns of pairs.
        typical: Column × subject weights of subjects' effects, at a typical ratio of variances.
        testable: Which columns can be estimated, and rest on enough clusters to have an error.
    """

    design: Design
    subjects: SubjectErrors
    pairs: PairErrors | None
    typical: Floats
    testable: Flags

    @classmethod
    def of(cls, predictors: Predictors) -> Self:
        """Do all the work that the tests share."""
        design = Design.of(predictors)
        n = len(design.effects)
        subjects = SubjectErrors.of(design.effects, predictors.clusters)
        ratio = 1 / (1 + (n - 2) * thresholds.TYPICAL_SUBJECT_VARIANCE)
        (typical,), (of_pairs,) = design.weights(np.array([ratio]))
        seen, true, pairs = subjects.expected(typical), (typical**2).sum(axis=1), None
        if len(design.remainders):
            weights = np.tensordot(of_pairs, design.remainders, 1)
            pairs = PairErrors.of(design.remainders, weights, subjects.members)
            seen += (n - 2) * ratio * pairs.expected
            true += (n - 2) * ratio * spaces.sum_of_squares(weights)
        testable = design.estimable & (seen > thresholds.LEAST_VARIANCE_SEEN * true)
        return cls(design, subjects, pairs, typical, testable)

    def of_subjects(self, values: Floats) -> Parts:
        """Regress test × subject values on a design that has no columns of pairs."""
        scores = self.subjects.scores(values, self.typical[None])
        return Parts(values @ self.typical.T, np.vecdot(scores, scores), *[0 * scores[..., 0]] * 5)

    def of_pairs(self, matrices: Floats, means: Floats) -> Parts:
        """Fit the crossed model to test × subject × subject values, given their row means.

        Where people differ in whom they resemble, the dyadic sandwich of weights w and residuals e,
        Σ_i (Σ_l w_il e_il)² − Σ (w_il e_il)², exceeds the model's two variances by the `excess`.
        """
        effects, part = spaces.subject_effects(means), spaces.pair_part(matrices, means)
        if self.pairs is None:
            residuals, weights = part, self.typical[None]
            estimate: Floats = effects @ self.typical.T
            pairs = PairMoments(*np.zeros((4, *estimate.shape)), *np.zeros((2, 1, 1, 1)))
        else:
            residuals = self.pairs.residuals(part)
            estimate, weights, of_pairs = crossed.fit(self.design, effects, part)
            pairs = self.pairs.moments(of_pairs, self.design.remainders, residuals)
        scores = self.subjects.scores(effects, weights)
        # A subject also moves the estimate through their partners' effects.
        weights = (weights / (effects.shape[1] - 2)).astype(part.dtype)
        sums = pairs.sums + self.subjects.by_cluster(weights @ residuals)
        squares = pairs.squares + self.subjects.by_cluster(weights**2 @ residuals**2)
        excess = np.vecdot(sums, sums + 2 * scores) - squares.sum(axis=2)
        chance = np.sqrt(2 * pairs.paths + np.vecdot(squares, 4 * scores**2 + 2 * squares))
        of_subjects = np.vecdot(scores, scores)
        return Parts(
            estimate, of_subjects, pairs.variance, excess, chance, pairs.third, pairs.fourth
        )

    def test(self, parts: Parts, noise: Floats) -> Fit:
        """Test each estimate, given each subject's variance relative to the others'.

        The excess rises with the estimate even if there is no effect, so the test counts only what
        chance cannot explain. The interval must hold where there is one, and counts all of it.
        """
        plain = parts.of_subjects + parts.of_pairs
        variance = plain + np.maximum(parts.excess - thresholds.EXCESS_IN_TESTS * parts.chance, 0)
        whole = plain + np.maximum(parts.excess, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = parts.of_pairs / np.array([variance, whole])
            spread = (1 - shares) ** 2 / self.subjects.dof(self.typical, noise)
            test_dof, dof = 1 / (spread + (shares**2 / self.pairs.dof if self.pairs else 0))
            zscore = student_score(parts.estimate, np.sqrt(variance), test_dof)
            if self.pairs is not None:
                shape = parts.third / variance**1.5, parts.fourth / variance**2
                shaped = normal_score(zscore, *shape)
                zscore = shaped * (shaped * zscore > 0)
        fit = parts.estimate, np.sqrt(whole), zscore, dof
        return Fit(*(np.where(self.testable & (plain > 0), values, np.nan) for values in fit))


def student_score(estimate: Floats, stderr: Floats, dof: Floats | float) -> Floats:
    """Return the normal quantile of `estimate / stderr` in Student's t."""
    with np.errstate(invalid="ignore", divide="ignore"):
        tail = special.stdtr(dof, -np.abs(estimate / stderr))
    return np.copysign(special.ndtri(np.maximum(tail, np.finfo(float).tiny)), estimate)
