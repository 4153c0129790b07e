"""Differences in coupling between two conditions of the same dyads, or two groups of dyads.

Each side is whitened, cleared and re-paired by itself, and a dyad's value is a correlation or an
unbiased squared coherence. So a side's power, rhythm, length and task do not move its mean.
"""

import numpy as np

from intersubject.inference.partners.couplings import Couplings
from intersubject.inference.partners.edges import Columns, dyad_values, signed_z
from intersubject.inference.partners.means import against_zero, difference, mean_of


def contrast_columns(
    first: Couplings, second: Couplings, *, paired: bool, population: bool
) -> Columns:
    """Test the first side less the second. If `paired`, both hold the same dyads in one order."""
    sides = first, second
    values, noise = map(list, zip(*map(dyad_values, sides), strict=True))
    inflation = [side.inflation for side in sides]
    if np.iscomplexobj(first.sums):
        # A squared coherence c that is measured with noise v has the variance v² + 2 v c.
        common = np.mean([np.sqrt(side.mean(axis=0).clip(0)) for side in values], axis=0) ** 2
        noise = [side + 2 * np.sqrt(side) * common for side in noise]
        inflation = [side.squares_inflation for side in sides]
    if paired:
        # The same weights on both sides, so that what a dyad has in both cancels.
        weights = 1 / (1 / first.norms + 1 / second.norms)
        mean = mean_of(values[0] - values[1], noise[0] + noise[1], weights, max(inflation))
    else:
        mean = difference(*map(mean_of, values, noise, (first.norms, second.norms), inflation))
    tested = against_zero(mean, None, population=population)
    return {
        "effect": mean.value,
        "estimate": mean.value,
        "stderr": np.sqrt(tested.variance),
        "zscore": signed_z(tested.pvalue, mean.value),
        "pvalue": tested.pvalue,
    }
