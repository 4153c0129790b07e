"""Do two groups of people differ in their own ISC or ISFC?"""

import numpy as np
from scipy import special

from intersubject.analyses.correlation.resampling import Recordings
from intersubject.arrays import Flags, Floats
from intersubject.inference.marginal.group import Group
from intersubject.inference.marginal.pairs import IscPairs, IsfcPairs
from intersubject.inference.second_level.two_groups import compare_groups


def crossed_difference(
    recordings: Recordings, in_first: Flags, alternative: str
) -> tuple[dict[str, Floats], float | None]:
    """Return the columns of the first group's mean correlation less the second's, and their dof."""
    data, targets, runs = recordings.data, recordings.targets, recordings.run_lengths
    if recordings.index is None:
        values: IscPairs | IsfcPairs = IscPairs(data, runs)
    else:
        values = IsfcPairs.of(Group.of(data, runs), Group.of(targets, runs) if targets else None)
    fit, means = compare_groups(values, in_first)
    columns, dof = fit.column(0)
    first, second = np.tanh(means)
    # A difference in Fisher's z becomes one in r at about the groups' mean slope.
    stderr = columns["stderr"] * (1 - (first**2 + second**2) / 2)
    if alternative != "two-sided":
        columns["pvalue"] = special.ndtr(
            columns["zscore"] * (-1 if alternative == "greater" else 1)
        )
    return columns | {"estimate": first - second, "stderr": stderr}, dof


def no_bolder_than(permuted: dict[str, Floats], crossed: dict[str, Floats]) -> dict[str, Floats]:
    """Let the crossed model overrule a permutation test, which errs if a small group is noisier."""
    overruled = crossed["pvalue"] > permuted["pvalue"]
    columns = {n: np.where(overruled, crossed[n], permuted[n]) for n in ("zscore", "pvalue")}
    # Bonferroni's bound holds for the crossed model, where the permutations' maximum may not.
    bound = np.minimum(crossed["pvalue"] * np.isfinite(crossed["pvalue"]).sum(), 1)
    familywise = np.fmax(permuted["pvalue_fwer"], np.where(overruled, bound, np.nan))
    return permuted | columns | {"pvalue_fwer": familywise}
