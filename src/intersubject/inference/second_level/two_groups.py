"""The difference between two groups' means over their own pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.inference.second_level import spaces
from intersubject.inference.second_level.design import Predictors
from intersubject.inference.second_level.mean import mean_of_pairs
from intersubject.inference.second_level.model import Fit, student_score
from intersubject.inference.second_level.run import PairValues, regress_pairs
from intersubject.thresholds.marginal import FEWEST_IN_GROUP
from intersubject.thresholds.regression import OWN_RESPONSES


@dataclass(frozen=True, eq=False)
class _Among:
    values: PairValues
    people: Flags

    def blocks(self) -> Any:
        return self.values.blocks()

    def matrices(self, block: Any) -> Floats:
        return self.values.matrices(block)[:, self.people][:, :, self.people]


def compare_groups(values: PairValues, in_first: Flags) -> tuple[Fit, Floats]:
    """Test the first group's mean less the second's. Also return the group × test means.

    The crossed model has a term for the group and one for being in the same group, so pairs from
    both groups help to measure each subject without entering the estimate. That fails where each
    group has a response of its own. There the groups are compared apart, by Welch's test.
    """
    n_subjects = len(in_first)
    alike = spaces.same(in_first)[None]
    fit = regress_pairs(values, Predictors(in_first[:, None] / 2, alike, np.arange(n_subjects)))[0]
    first, second = (
        mean_of_pairs(_Among(values, people), FEWEST_IN_GROUP)[0]
        for people in (in_first, ~in_first)
    )
    estimate, variance = first.estimate - second.estimate, first.stderr**2 + second.stderr**2
    with np.errstate(invalid="ignore", divide="ignore"):
        dof = variance**2 / (first.stderr**4 / first.dof + second.stderr**4 / second.dof)
    apart = Fit(estimate, np.sqrt(variance), student_score(estimate, np.sqrt(variance), dof), dof)
    joint = np.where(fit.zscore[:, 1:] > OWN_RESPONSES, apart, np.array(fit)[..., :1])
    return Fit(*joint), np.hstack([first.estimate, second.estimate]).T
