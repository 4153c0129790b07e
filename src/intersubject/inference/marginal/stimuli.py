"""Tell from their ISC with each other whether two groups had the same stimulus."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from intersubject.arrays import Flags, Floats
from intersubject.inference.marginal.group import Group, region_blocks
from intersubject.inference.second_level import spaces
from intersubject.thresholds.marginal import CLEARLY_APART, SAME_STIMULUS_SHARE, STIMULUS_REGIONS


def overall_isc(data: Sequence[Floats], run_lengths: Sequence[int]) -> Floats:
    """Return the subject × subject mean over regions of pairwise ISC, with a diagonal of zeros."""
    data = [series[:, :: -(-series.shape[1] // STIMULUS_REGIONS)] for series in data]
    n_rows, width = data[0].shape
    products = np.zeros((len(data), len(data)))
    for columns in region_blocks(width, len(data) * n_rows):
        scores = Group.of(data, run_lengths, columns).scores.reshape(len(data), -1)
        np.copyto(scores, 0, where=np.isnan(scores))
        products += scores @ scores.T
    norms = np.sqrt(np.maximum(np.diag(products), 1))
    return spaces.clear_diagonal(products / np.outer(norms, norms))


def apart(
    isc: Floats, first: Flags, second: Flags, n_checks: int = 1
) -> tuple[float, float] | None:
    """Return the ISC between two groups and the lower ISC within them, if the former is far lower.

    A group that follows one stimulus more weakly still correlates with the other group at least as
    well as with itself. Each group needs three people. `n_checks` counts all such comparisons.
    """
    either = first | second
    isc, side, n = isc[np.ix_(either, either)], first[either], int(either.sum())
    across = isc[np.ix_(side, ~side)]
    between = across.mean()
    within = min(
        isc[np.ix_(own, own)].sum() / (own.sum() * (own.sum() - 1)) for own in (side, ~side)
    )
    # The noise of a pair is what neither subjects' effects nor the three means explain.
    stack = np.array([isc, spaces.same(side)])
    values, alike = spaces.pair_part(stack, spaces.subject_means(stack))
    dof = n * (n - 3) / 2 - 1
    noise = (
        spaces.sum_of_squares(values - alike * np.vdot(values, alike) / np.vdot(alike, alike)) / dof
    )
    smaller = min(side.sum(), (~side).sum())
    # One group's signal meets each of the other's people's noise in all of that person's pairs.
    of_people = sum(
        np.var(means, ddof=1) / len(means) for means in (across.mean(0), across.mean(1))
    )
    error = np.sqrt(2 * noise / (smaller * (smaller - 1)) + of_people)
    clear = within - between > -special.stdtrit(dof, CLEARLY_APART / n_checks) * error
    return (between, within) if clear and between < SAME_STIMULUS_SHARE * within else None


def describe(names: Sequence[object], between: float, within: float) -> str:
    """Say what `apart` found."""
    return (
        f"{names[0]} and {names[1]} seem to have had different stimuli, or to be out of step: "
        f"their mean ISC is {between:.3f} with each other, and {within:.3f} or more within each"
    )
