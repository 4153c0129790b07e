"""Tell coupling by the stimulus from intrinsic connectivity that shows through.

If each region followed a signal of its own, the mean subject's covariance would be the noise's
plus a diagonal. Its inverse would still differ from the noise's off the diagonal, in step with
each person's intrinsic connectivity. An edge is `stimulus` only if it differs from that.
"""

import numpy as np

from intersubject.arrays import Floats
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.regression import Regression
from intersubject.inference.conditional.tested import EdgeTests, t_to_z
from intersubject.inference.multiplicity import benjamini_hochberg, two_sided

_ROUNDS = 8


def edge_kinds(model: GroupModel, tested: EdgeTests, fdr: float) -> np.ndarray:
    """Return `same-region`, `intrinsic` or `stimulus` for each edge."""
    same = tested.first == tested.second
    pvalues = np.where(same, np.nan, two_sided(beyond_intrinsic(model, tested)))
    # Adjusted over all pairs, as those that look significant were chosen for their large errors.
    beyond = benjamini_hochberg(pvalues, int(np.isfinite(pvalues).sum())) <= fdr
    return np.where(same, "same-region", np.where(beyond, "stimulus", "intrinsic"))


def beyond_intrinsic(model: GroupModel, tested: EdgeTests) -> Floats:
    """Return each edge's z against its value if the regions' signals were independent."""
    columns, noise = tested.columns, model.moments.noise
    regression = Regression.of(noise, tested.conditioning)
    null_value, null_scale = model.invert(noise, regression)
    own = np.nan_to_num(columns.partial[tested.first == tested.second])
    wanted = (1 + own) / (1 - own) / regression.diagonal

    # Find the signal variances that give each region the edge with itself that it has.
    signal, gram = np.zeros(len(noise)), noise
    for _ in range(_ROUNDS):
        signal = (signal + 0.7 * np.nan_to_num(wanted - 1 / regression.diagonal)).clip(0)
        gram = noise + np.diag(signal)
        regression = Regression.of(gram, tested.conditioning)
    value, scale = model.invert(gram, regression)
    predicted = ((null_value - value) / (null_scale + scale))[tested.first, tested.second]
    unexplained = columns.estimate * (predicted / np.where(columns.partial, columns.partial, 1) - 1)
    return t_to_z(unexplained / columns.null_error, tested.dof)
