"""Each subject's value of each edge, for comparing people who saw the same stimulus.

The edges of n people are ((noise + n signal)⁻¹ − noise⁻¹) / 2. To first order around everyone's
covariances, and at one n, that is a mean over pairs of people, μ + θ_i + θ_l. A subject's value is
μ + 2 θ_i: the edge of n people like them. It is linear in their covariances with the others, so
the pairs are never formed.
"""

import numpy as np

from intersubject.arrays import Flags, Floats
from intersubject.inference.conditional.conditioning import Conditioning, RegionAxes
from intersubject.inference.conditional.regression import Regression
from intersubject.moments.group import GroupMoments
from intersubject.parallel import parallel_map
from intersubject.thresholds.marginal import TIE
from intersubject.whitening.table import Rows

_VALUES_A_TILE = 1_000_000


def subject_edges(rows: Rows, together: Floats, size: int) -> tuple[Floats, Floats]:
    """Return edge × subject partial correlations, up to a constant for each edge.

    Also return each edge's entry of the precision for a partial correlation of one.

    Args:
        rows: Everyone's rows, whitened together.
        together: For each two of them, the time points that both have.
        size: The size of the group whose edges these are.
    """
    n_subjects, width = len(rows.data), rows.data[0].shape[1]
    conditioning = Conditioning.of(
        [RegionAxes(rows.data)], np.empty(0, int), [(n_subjects - 1) * rows.dof // 4]
    )
    moments = GroupMoments(rows.data)
    within, signal = moments.within / rows.dof, moments.signal / rows.dof
    fits = [Regression.of(within + n * signal, conditioning) for n in (size - 1, -1)]
    filters = [(f.filters() * np.nan_to_num(f.diagonal) ** 0.5).astype(np.float32) for f in fits]
    # Each pair is corrected for the time points that it lacks.
    weights = 2 / (n_subjects - 2) * np.sqrt(np.outer(*2 * [np.diag(together)])) / together
    np.fill_diagonal(weights, 0)
    data = np.array(rows.data, np.float32)
    partners = np.tensordot(weights.astype(np.float32), data, 1)
    values = parallel_map(_of_subject, range(n_subjects), data, partners, filters, size)
    first, second = np.triu_indices(width)
    scale = -np.mean([np.sqrt(fit.diagonal[first] * fit.diagonal[second]) for fit in fits], axis=0)
    return np.transpose(values) / (rows.dof * scale[:, None]).astype(np.float32), scale


def familywise_by_permutation(values: Floats, in_first: Flags, count: int, seed: int) -> Floats:
    """Return the share of random divisions of the people whose largest |t| reaches each test's.

    `values` is test × subject, and t is Welch's.
    """
    # Neither the groups' order nor the subjects' may change the draws.
    smaller = min(in_first, ~in_first, key=lambda members: (members.sum(), members[0]))
    draws = np.tile(np.arange(len(smaller)) < smaller.sum(), (count, 1))
    divisions = np.vstack([smaller, np.random.default_rng(seed).permuted(draws, axis=1)])
    tiles = np.array_split(values, 1 + len(values) * count // _VALUES_A_TILE)
    observed, maxima = zip(*parallel_map(_welch, tiles, divisions), strict=True)
    largest = np.sort(np.max(maxima, axis=0))
    return 1 - np.searchsorted(largest, np.concatenate(observed)) / len(largest)


def _of_subject(
    subject: int, data: Floats, partners: Floats, filters: list[Floats], n: int
) -> Floats:
    of_mean, of_noise = filters
    cross = data[subject].T @ partners[subject]
    signal = (cross + cross.T) / 2
    noise = data[subject].T @ data[subject] - signal
    change = of_noise.T @ noise @ of_noise - of_mean.T @ (noise + n * signal) @ of_mean
    return change[np.triu_indices(len(change))] / 2


def _welch(values: Floats, divisions: Flags) -> tuple[Floats, Floats]:
    """Return each test's |t| in the first division, and each division's largest."""
    centred = np.nan_to_num(values - values.mean(axis=1, keepdims=True)).T
    means, variances = [], []
    for members in divisions, ~divisions:
        count = int(members[0].sum())
        shares = members.astype(np.float32) / count
        means.append(shares @ centred)
        variances.append((shares @ centred**2 - means[-1] ** 2) / (count - 1))
    sizes = np.abs(means[0] - means[1]) / np.sqrt(np.maximum(variances[0] + variances[1], 1e-20))
    # A division that is the real one again must count, whatever the rounding.
    return sizes[0] * (1 - TIE), sizes.max(axis=1, initial=0)
