"""Each subject's part in a group's edges."""

import numpy as np

from intersubject.arrays import Floats, Indices
from intersubject.inference.conditional.conditioning import Conditioning
from intersubject.inference.conditional.group import GroupModel
from intersubject.inference.conditional.regression import Regression


def subject_scores(
    model: GroupModel, conditioning: Conditioning, first: Indices, second: Indices
) -> Floats:
    """Return subject × edge: how one end in a subject correlates with the other in the rest.

    Each region is first cleared of its own subject's other regions in the conditioning set, by one
    regression for all subjects. The edge's two directions are averaged.
    """
    nodes, ends = np.unique([first, second], return_inverse=True)
    within = model.moments.own.sum(axis=0, dtype=float)
    filters = Regression.of(within, conditioning).filters()[:, nodes]
    residuals = np.array([subject @ filters.astype(subject.dtype) for subject in model.rows.data])
    total = residuals.sum(axis=0)
    scores = np.empty((len(residuals), len(first)))
    j, k = ends.reshape(2, -1)
    for position, own in zip(model.rows.order, residuals, strict=True):
        own, rest = (part / np.linalg.norm(part, axis=0) for part in (own, total - own))
        correlation = own.T @ rest
        scores[position] = (correlation[j, k] + correlation[k, j]) / 2
    return scores
